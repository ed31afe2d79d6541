#include "packer/integrity/erasure/feed_search.h"

#include <algorithm>
#include <array>

#include "packer/format/feed_format.h"

namespace packfs {
namespace {

// Goes from the newest commit to the oldest, knowing at each which paths lead to erased files.
class FeedSearch {
 public:
  FeedSearch(const State& state, SoughtPaths& sought) : state_(state), sought_(sought) {}

  // For a name that ends with the commit that is searched next, or a later one.
  void follow(const ErasedName& name, CommitNumber commit) {
    (name.listed ? listed_ : name.until > commit ? after_ : before_).insert(name.path);
  }

  Status search(CommitNumber commit) {
    std::vector<std::pair<std::string, std::string>> blocks;
    TRY(state_.scan(keys::numbered(keys::kFeed, commit), [&](auto key, std::string_view block) {
      if (block != kDeferredEvents) blocks.emplace_back(key, block);
      return true;
    }));
    // A commit tells of the directories that it has deleted after the renames out of them.
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      const std::vector<StoredEvent> events = TRY(decode_events(block->second));
      for (auto stored = events.rbegin(); stored != events.rend(); ++stored) {
        if (const auto* event = std::get_if<Event>(&*stored)) learn_from(*event);
      }
    }
    for (const auto& [key, block] : blocks) TRY(sift(key, block));
    for (const std::string& path : std::exchange(created_, {})) {
      after_.erase(path);
      if (const auto stay = open_stays_.extract(path))
        findings_.earlier[stay.mapped()].life.born = commit;
    }
    for (const std::string& path : std::exchange(learned_, {})) {
      open_stays_[path] = findings_.earlier.size();
      findings_.earlier.push_back({path, {state_.head().feed_after, commit}});
    }
    after_.merge(before_);
    before_.clear();
    deleted_directories_.clear();
    return {};
  }

  FeedFindings& findings() { return findings_; }

 private:
  bool is_erased_after(std::string_view path) const {
    return find_around(listed_, path) != nullptr || find_around(after_, path) != nullptr;
  }
  bool is_erased_before(std::string_view path) const {
    return is_erased_after(path) || find_around(before_, path) != nullptr;
  }

  void add_earlier(std::string_view path) {
    if (is_erased_before(path) && !after_.contains(path)) return;
    before_.emplace(path);
    learned_.emplace(path);
    sought_.all.emplace(path);
  }

  void learn_from(const Event& event) {
    if (event.kind == Event::Kind::kDeleted && event.type == Event::Type::kDirectory)
      deleted_directories_.insert(event.path);
    if (event.kind != Event::Kind::kRenamed || !is_erased_after(event.path)) return;
    // The feed tells of a directory's rename only by those of its files.
    std::string_view from = event.from;
    for (std::string_view to = event.path;
         base_name(from) == base_name(to) && is_erased_after(directory_of(to)) &&
         deleted_directories_.contains(directory_of(from));
         to = directory_of(to)) {
      from = directory_of(from);
    }
    add_earlier(from);
  }

  // Nothing if the event is to go.
  std::optional<Event> sifted(Event event) {
    const bool erased = event.kind == Event::Kind::kDeleted ? is_erased_before(event.path)
                                                            : is_erased_after(event.path);
    if (erased) {
      sought_.covers(event.path);
      const bool begins =
          event.kind == Event::Kind::kCreated || event.kind == Event::Kind::kRenamed;
      if (begins && after_.contains(event.path)) created_.push_back(event.path);
      return std::nullopt;
    }
    // It has gone on under another name, and history has forgotten that it was the same file.
    if (event.kind == Event::Kind::kRenamed && is_erased_before(event.from)) {
      sought_.covers(event.from);
      findings_.renamed_away.insert(event.path);
      return Event{Event::Kind::kCreated, event.type, event.path};
    }
    return event;
  }

  bool may_hold_erased(const std::string& directory) const {
    const std::string start = directory.empty() ? "" : directory + "/";
    return is_erased_after(directory) ||
           std::ranges::any_of(std::array{&listed_, &after_}, [&](const PathSet* paths) {
             const auto below = paths->lower_bound(start);
             return below != paths->end() && below->starts_with(start);
           });
  }

  Status sift_leaf(const CreatedInLeaf& created, std::vector<StoredEvent>& kept) {
    if (!may_hold_erased(created.directory)) {
      kept.emplace_back(created);
      return {};
    }
    const auto leaf = TRY(state_.leaves().open(created.leaf));
    // Then it stands for nothing, and has only its directory's path to give away.
    if (!leaf || created.first + created.count > leaf->files->size()) {
      ++findings_.events;
      return {};
    }
    bool in_run = false;
    for (uint64_t index = created.first; index < created.first + created.count; ++index) {
      const bool stays =
          sifted({.path = join_path(created.directory, (*leaf->files)[index].name)}).has_value();
      if (!std::exchange(in_run, stays) && stays)
        kept.emplace_back(CreatedInLeaf{created.directory, created.leaf, index, 0});
      ++(stays ? std::get<CreatedInLeaf>(kept.back()).count : findings_.events);
    }
    return {};
  }

  Status sift(const std::string& key, std::string_view block) {
    const uint64_t earlier = findings_.events;
    std::vector<StoredEvent> kept;
    for (const StoredEvent& stored : TRY(decode_events(block))) {
      if (const auto* event = std::get_if<Event>(&stored)) {
        const std::optional<Event> left = sifted(*event);
        if (left != *event) ++findings_.events;
        if (left) kept.emplace_back(*left);
      } else {
        TRY(sift_leaf(std::get<CreatedInLeaf>(stored), kept));
      }
    }
    if (findings_.events > earlier)
      findings_.blocks[key] = kept.empty() ? "" : TRY(encode_events(kept));
    return {};
  }

  const State& state_;
  SoughtPaths& sought_;
  PathSet listed_;
  PathSet after_;   // earlier names that lead to erased files after the commit
  PathSet before_;  // and further ones that do before it
  std::vector<std::string> created_;
  PathSet learned_;
  std::map<std::string, size_t> open_stays_;  // their places among the findings
  PathSet deleted_directories_;
  FeedFindings findings_;
};

}  // namespace

Result<FeedFindings> search_feed(const State& state, std::vector<ErasedName> names,
                                 SoughtPaths& sought, const Progress& progress) {
  FeedSearch search(state, sought);
  std::ranges::sort(names, {}, &ErasedName::until);
  std::vector<CommitNumber> commits;
  TRY(state.scan(keys::kFeed, [&](std::string_view key, auto) {
    const CommitNumber commit = keys::number_after(keys::kFeed, key);
    if (commits.empty() || commits.back() != commit) commits.push_back(commit);
    return true;
  }));
  std::ranges::reverse(commits);
  for (const CommitNumber commit : commits) {
    TRY(progress("searching the feed", 0, 0));
    for (; !names.empty() && names.back().until >= commit; names.pop_back())
      search.follow(names.back(), commit);
    TRY(search.search(commit));
  }
  return std::move(search.findings());
}

}  // namespace packfs
