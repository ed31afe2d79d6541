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

// Turns stored events, given in order, into those that a query asks for.
class EventSieve {
 public:
  EventSieve(Volume& volume, const FeedQuery& query, const EventVisitor& visit)
      : volume_(volume), query_(query), visit_(visit) {}

  Status add(const Commit& commit, Event stored) {
    if (std::exchange(commit_, commit.number) != commit.number) told_as_written_.clear();
    const bool was_rename = stored.kind == Kind::kRenamed;
    auto event = filtered(std::move(stored), query_.filter);
    if (!event || (event->kind == Kind::kModified && told_as_written_.contains(event->path)))
      return {};
    if (was_rename && event->kind != Kind::kDeleted &&
        (event->kind == Kind::kCreated || query_.rename_implies_write || settles())) {
      told_as_written_.insert(event->path);
    }
    return settles() ? tell_if_settled(commit, std::move(*event)) : visit_(commit, *event);
  }

 private:
  bool settles() const { return query_.settled_seconds > 0; }

  Status tell_if_settled(const Commit& commit, Event event) {
    const bool writes = event.kind == Kind::kCreated || event.kind == Kind::kModified;
    if (writes && TRY(changed_again(volume_, event.path, commit))) {
      if (event.kind == Kind::kCreated) held_back_.insert(event.path);
      return {};
    }
    if (held_back_.erase(event.path) > 0 && writes) event.kind = Kind::kCreated;
    TRY(visit_(commit, event));
    if (event.kind != Kind::kRenamed || query_.rename_implies_write) return {};
    // A change under the old name may have been held back, in this call or an earlier one.
    return visit_(commit, {Kind::kModified, event.type, event.path});
  }

  Volume& volume_;
  const FeedQuery& query_;
  const EventVisitor& visit_;
  CommitNumber commit_ = 0;
  std::set<std::string> told_as_written_;  // by the event of their rename in this commit
  std::set<std::string> held_back_;        // creations, which the next change is then told as
};

Result<bool> born_after(const Table& state, const std::string& key, CommitNumber commit) {
  return unstamp(TRY(state.get(key))).born > commit;
}

}  // namespace

Result<CommitNumber> read_feed(Volume& volume, const FeedQuery& query, const EventVisitor& visit) {
  const State::Pointer state = volume.committed().state_without_contents();
  if (query.after < state->head().feed_after) {
    return fail(ERANGE,
                "the feed no longer has the changes after commit {}: it starts after commit {}",
                query.after, state->head().feed_after);
  }
  const int64_t youngest = volume.now().seconds - static_cast<int64_t>(query.settled_seconds);
  EventSieve sieve(volume, query, visit);
  CommitNumber reached = query.after;
  TRY(state->scan(
      keys::kCommits, commit_key(query.after + 1), [&](auto, auto record) -> Result<bool> {
        const Commit commit = TRY(decode<Commit>(record));
        if (commit.number > query.until ||
            (query.settled_seconds > 0 && commit.time.seconds >= youngest))
          return false;
        TRY(read_events(state, commit.number, query.progress,
                        [&](Event stored) { return sieve.add(commit, std::move(stored)); }));
        reached = commit.number;
        return true;
      }));
  return reached;
}

Result<CommitNumber> list_born_since(Volume& volume, const FeedQuery& query,
                                     const EventVisitor& visit) {
  const State::Pointer state = volume.committed().state_without_contents();
  const std::string& below = query.filter.below;
  std::optional<std::string> moved;  // the outermost directory that came with all it holds
  TRY(Tree(*state).walk(
      kRootIno, "", [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
        TRY(query.progress({}, 0, 0));
        if (path.size() > kMaxPathBytes) return false;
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

Result<bool> is_in_tree_or_feed(Volume& volume, const std::string& path, const Progress& progress) {
  if (const auto inode = volume.reader().view().tree().resolve(path); !inode.failed_with(ENOENT)) {
    TRY(inode);
    return true;
  }
  const FeedQuery all{
      .after = volume.state()->head().feed_after, .filter = {path}, .progress = progress};
  const auto searched = read_feed(volume, all, [](auto&, auto&) -> Status { return fail(EEXIST); });
  if (searched.failed_with(EEXIST)) return true;
  TRY(searched);
  return false;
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
