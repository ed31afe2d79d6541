#include "packer/history/feed.h"

#include <set>

#include "packer/engine/commit/feed_writer.h"

namespace packfs {
namespace {

using Kind = Event::Kind;

// Whether the file at `path` has changed after `commit`, so that a later event is sure to come.
Result<bool> changed_again(Volume& volume, const std::string& path, const Commit& commit) {
  const View live = volume.reader().view();
  const auto inode = live.tree().resolve(path);
  if (inode.failed_with(ENOENT)) return false;
  if (!TRY(inode).is_file() || inode->arrived_seconds <= commit.time.seconds) return false;
  // The times alone mislead if the clock was set back. What is unsealed has no commit yet.
  const CommitNumber born = unstamp(TRY(live.table()->get(keys::inode(inode->ino)))).born;
  return born == 0 || born > commit.number;
}

std::optional<Event> filtered(Event event, const PathFilter& filter) {
  const bool wanted = filter.accepts(event.path, event.type == Event::Type::kDirectory);
  if (event.kind == Kind::kRenamed && wanted != filter.accepts(event.from, false)) {
    return wanted ? Event{Kind::kCreated, event.type, event.path}
                  : Event{Kind::kDeleted, event.type, event.from};
  }
  return wanted ? std::optional(std::move(event)) : std::nullopt;
}

Result<bool> born_after(const Table& state, const std::string& key, CommitNumber commit) {
  return unstamp(TRY(state.get(key))).born > commit;
}

}  // namespace

Result<CommitNumber> read_feed(Volume& volume, const FeedQuery& query, const EventVisitor& visit) {
  const State::Pointer state = volume.state()->unpinned();
  if (query.after < state->head().feed_after) {
    return fail(ERANGE,
                "the feed no longer has the changes after commit {}: it starts after commit {}",
                query.after, state->head().feed_after);
  }
  const int64_t youngest = volume.now().seconds - static_cast<int64_t>(query.settled_seconds);
  std::set<std::string> held_back;  // creations, which the next change is then told as
  const auto tell = [&](const Commit& commit, Event event) -> Status {
    const bool writes = event.kind == Kind::kCreated || event.kind == Kind::kModified;
    if (writes && query.settled_seconds > 0 && TRY(changed_again(volume, event.path, commit))) {
      if (event.kind == Kind::kCreated) held_back.insert(event.path);
      return {};
    }
    if (held_back.erase(event.path) > 0 && writes) event.kind = Kind::kCreated;
    TRY(visit(commit, event));
    // A change under the old name may have been held back, in this call or an earlier one.
    if (event.kind != Kind::kRenamed || query.settled_seconds == 0) return {};
    return visit(commit, {Kind::kModified, event.type, event.path});
  };

  CommitNumber reached = query.after;
  TRY(state->scan(keys::kCommits, commit_key(query.after + 1),
                  [&](auto, auto record) -> Result<bool> {
                    const Commit commit = TRY(decode<Commit>(record));
                    if (commit.number > query.until ||
                        (query.settled_seconds > 0 && commit.time.seconds >= youngest))
                      return false;
                    TRY(read_events(state, commit.number, query.progress, [&](Event stored) {
                      auto event = filtered(std::move(stored), query.filter);
                      return event ? tell(commit, std::move(*event)) : Status();
                    }));
                    reached = commit.number;
                    return true;
                  }));
  return reached;
}

Result<CommitNumber> list_born_since(Volume& volume, const FeedQuery& query,
                                     const EventVisitor& visit) {
  const State::Pointer state = volume.state()->unpinned();
  const std::string& below = query.filter.below;
  std::optional<std::string> moved;  // the outermost directory that came with all it holds
  TRY(Tree(*state).walk(
      kRootIno, "", [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
        TRY(query.progress({}, 0, 0));
        if (!is_within(path, below) && !is_within(below, path)) return false;
        if (moved && !is_within(path, *moved)) moved.reset();
        if (!moved && TRY(born_after(*state, keys::entry(link.parent, link.cookie), query.after)))
          moved = path;
        if ((moved || TRY(born_after(*state, keys::inode(inode.ino), query.after))) &&
            query.filter.accepts(path, inode.is_directory())) {
          const Commit& commit = state->head().commit;
          if (query.settled_seconds == 0 || !TRY(changed_again(volume, path, commit))) {
            TRY(visit(commit, {Kind::kCreated, type_of(inode), path}));
          }
        }
        return true;
      }));
  return state->commit();
}

Result<std::string> feed_position(const State& state, CommitNumber commit) {
  const auto record = TRY(find_record<Commit>(state, commit_key(commit)));
  return fmt::format("{:016x} {} {:016x}", state.head().store_id, commit,
                     record ? record->hash : 0);
}

Result<CommitNumber> parse_feed_position(const State& state, std::string_view text) {
  const auto words = split(trim(text), ' ');
  if (words.size() != 3 || !parse_number(words[1]))
    return fail(EINVAL, "the cursor file is damaged, or is not one");
  const CommitNumber commit = *parse_number(words[1]);
  const auto record = TRY(find_record<Commit>(state, commit_key(commit)));
  if (parse_number(words[0], 16).value_or(0) != state.head().store_id) {
    return fail(EINVAL, "the cursor belongs to another store");
  }
  if (commit > state.commit() ||
      (record && parse_number(words[2], 16).value_or(0) != record->hash)) {
    return fail(
        EINVAL,
        "the cursor is at a commit {} that this store never had; if the store was put back from "
        "a backup or salvaged, start a new cursor with --all",
        commit);
  }
  return commit;
}

}  // namespace packfs
