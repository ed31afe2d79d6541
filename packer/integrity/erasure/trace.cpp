#include "packer/integrity/erasure/trace.h"

#include "base/text.h"
#include "index/tree/path_finder.h"

namespace packfs {
namespace {

class Tracer {
 public:
  Tracer(const Table& table, const PathSet& paths, const Progress& progress)
      : table_(table), paths_(paths), progress_(progress) {}

  Result<Trace> run(std::span<const Stay> earlier) {
    snapshots_ = TRY(all_records<Snapshot>(table_, keys::kSnapshots));
    for (const std::string& path : paths_) {
      for (const auto& [ino, life] : TRY(inodes_at({path}))) {
        trace_.found.insert(path);
        TRY(add_tree(ino));
      }
    }
    for (const Stay& stay : earlier) {
      for (const auto& [ino, life] : TRY(inodes_at(stay))) TRY(add_tree(ino));
    }
    for (const Ino ino : trace_.inodes) TRY(examine(ino));
    return std::move(trace_);
  }

 private:
  Result<std::vector<std::pair<Ino, Lifetime>>> inodes_at(const Stay& stay) const {
    std::vector<std::pair<Ino, Lifetime>> stays{{kRootIno, stay.life}};
    for (const std::string_view name : split(stay.path, '/')) {
      for (const auto& [directory, life] : std::exchange(stays, {})) {
        for (const Version& version : TRY(all_versions(table_, keys::name(directory, name)))) {
          if (const Lifetime both = life.shared_with(version.life); !both.is_empty())
            stays.emplace_back(TRY(decode_name(name, version.body())).ino, both);
        }
      }
    }
    return stays;
  }

  Status add_tree(Ino top) {
    for (std::vector<Ino> waiting{top}; !waiting.empty();) {
      const Ino ino = waiting.back();
      waiting.pop_back();
      if (ino == kUnreadableIno)
        return fail(kDamaged, "some of the files are damaged; run 'packfs repair' first");
      if (!trace_.inodes.insert(ino).second) continue;
      TRY(progress_("looking through history", 0, 0));
      const auto versions = TRY(all_versions(table_, keys::inode(ino)));
      const bool is_directory =
          !versions.empty() && TRY(decode_inode(ino, versions.front().body())).is_directory();
      ++(is_directory ? trace_.directories : trace_.files);
      if (!is_directory) continue;
      traced_directories_.insert(ino);
      TRY(scan_versions(
          table_, keys::parts(ino, keys::Part::kEntry), [&](const Version& entry) -> Status {
            waiting.push_back(
                TRY(decode_entry(keys::parse_tree(entry.key).number(), entry.body())).ino);
            return {};
          }));
    }
    return {};
  }

  Status examine(Ino ino) {
    const std::vector<Version> own = TRY(own_versions(table_, ino));
    for (const Version& version : own)
      TRY(count(TRY(extent_in_record(version.key, version.value))));
    std::vector<Stay> outside;
    CommitNumber left = 0;  // when it was last within the paths
    for (const Naming& naming : TRY(namings_of(table_, ino, own))) {
      if (trace_.inodes.contains(naming.link.parent)) {
        left = std::max(left, naming.life.ended);
      } else {
        for (Stay& stay : TRY(paths_of(naming))) {
          if (find_around(paths_, stay.path) != nullptr) {
            left = std::max(left, stay.life.ended);
          } else {
            outside.push_back(std::move(stay));
          }
        }
      }
      for (const Snapshot& snapshot : snapshots_) {
        if (naming.life.has(snapshot.commit)) trace_.snapshots.insert(snapshot.name);
      }
    }
    for (const Stay& stay : outside) {
      // A directory that has moved on may have got files which were never at the paths.
      const bool moved_on = left > 0 && stay.life.born >= left && traced_directories_.contains(ino);
      if (stay.life.is_live() || moved_on) trace_.other_names.insert(stay.path);
      trace_.earlier_names.push_back({stay.life.ended, /*listed=*/false, stay.path});
    }
    return progress_("looking through history", 0, 0);
  }

  Status count(const Extent& extent) {
    if (!extent.sealed()) return {};
    const Content content = TRY(load_content(table_, extent.content));
    trace_.containers.insert(content.container);
    if (content.size > 0) {
      trace_.sizes_and_hashes.emplace(content.size, content.hash);
      trace_.ends[{content.container, content.offset}] = content.offset + content.size;
    }
    const auto [unmet, is_first] =
        unmet_references_.try_emplace(extent.content, content.references + content.past_references);
    if (is_first) trace_.bytes += content.size;
    trace_.shared.insert(extent.content);
    if (--unmet->second > 0) return {};
    trace_.shared.erase(extent.content);
    unmet_references_.erase(unmet);
    return {};
  }

  // A name has several paths if a directory above it has moved.
  Result<std::vector<Stay>> paths_of(const Naming& start) {
    std::vector<Stay> stays;
    for (std::vector<Naming> waiting{start}; !waiting.empty();) {
      const Naming below = std::move(waiting.back());
      waiting.pop_back();
      // It may lie too deep for any path, but must not be erased unasked.
      if (below.link.parent == kRootIno || below.name.size() > kMaxPathBytes) {
        stays.push_back(
            {below.link.parent == kRootIno ? below.name : ".../" + start.name, below.life});
        continue;
      }
      for (const Naming& above : *TRY(namings_of_directory(below.link.parent))) {
        if (const Lifetime both = below.life.shared_with(above.life); !both.is_empty())
          waiting.push_back({above.link, join_path(above.name, below.name), both});
      }
    }
    return stays;
  }

  Result<const std::vector<Naming>*> namings_of_directory(Ino ino) {
    if (!directories_.contains(ino))
      directories_[ino] = TRY(namings_of(table_, ino, TRY(all_versions(table_, keys::inode(ino)))));
    return &directories_[ino];
  }

  const Table& table_;
  const PathSet& paths_;
  const Progress& progress_;
  std::vector<Snapshot> snapshots_;
  std::set<Ino> traced_directories_;
  std::map<Ino, std::vector<Naming>> directories_;
  std::map<ContentId, uint64_t> unmet_references_;
  Trace trace_;
};

// Two files in one member may be cut into contents at different places.
bool has_traced_bytes(const Content& content, const Trace& trace) {
  if (trace.sizes_and_hashes.contains({content.size, content.hash})) return true;
  const auto after = trace.ends.lower_bound({content.container, content.offset + content.size});
  if (content.size == 0 || after == trace.ends.begin()) return false;
  const auto& [start, end] = *std::prev(after);
  return start.first == content.container && end > content.offset;
}

Status add_holder(const Tree& tree, PathFinder& paths, Ino ino, PathSet& holders) {
  const auto inode = TRY(tree.find_inode(ino));
  if (!inode || inode->links == 0) holders.emplace("(a deleted file in history)");
  for (const Link link : inode ? TRY(tree.links(*inode)) : std::vector<Link>())
    holders.insert(paths.path(link).value_or("(a file that lies too deep to be named)"));
  return {};
}

}  // namespace

Result<Trace> trace_paths(const Table& table, const PathSet& paths, std::span<const Stay> earlier,
                          const Progress& progress) {
  return Tracer(table, paths, progress).run(earlier);
}

// A file in a leaf has its content to itself, so only rows can share one.
Result<std::vector<std::string>> holders_of_shared(const Table& table, const Table& rows,
                                                   const Trace& trace) {
  if (trace.shared.empty()) return std::vector<std::string>();
  PathFinder paths(table);
  PathSet holders;
  for (const std::string_view prefix : {keys::kTree, keys::kHistory}) {
    TRY(rows.scan(prefix, [&](std::string_view key, std::string_view value) -> Result<bool> {
      const std::string in_tree =
          prefix == keys::kTree ? std::string(key) : keys::parse_history(key).tree_key;
      const Ino ino = keys::parse_tree(in_tree).ino;
      if (trace.inodes.contains(ino) ||
          !trace.shared.contains(TRY(extent_in_record(in_tree, value)).content))
        return true;
      TRY(add_holder(Tree(table), paths, ino, holders));
      return true;
    }));
  }
  return std::vector(holders.begin(), holders.end());
}

Result<std::vector<std::string>> holders_of_equal(const State& state, const Trace& trace) {
  PathFinder paths(state);
  PathSet holders;
  TRY(state.leaves().scan_contents(0, UINT64_MAX, [&](ContentId, const Content& content) -> Status {
    if (trace.inodes.contains(content.owner) || !has_traced_bytes(content, trace)) return {};
    return add_holder(Tree(state), paths, content.owner, holders);
  }));
  return std::vector(holders.begin(), holders.end());
}

}  // namespace packfs
