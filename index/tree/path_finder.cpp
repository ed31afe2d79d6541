#include "index/tree/path_finder.h"

#include <algorithm>

#include "base/text.h"

namespace packfs {
namespace {

Failure too_long() { return fail(ENAMETOOLONG, "a path is over {} bytes", kMaxPathBytes); }

}  // namespace

void PathFinder::remember(Ino ino, std::optional<std::string> path) {
  constexpr size_t kMostBytes = 8 * kMiB;
  constexpr size_t kOverheadBytes = 100;
  if (remembered_bytes_ > kMostBytes) {
    directories_.clear();
    remembered_bytes_ = 0;
  }
  remembered_bytes_ += kOverheadBytes + (path ? path->size() : 0);
  directories_[ino] = std::move(path);
}

Result<std::string> PathFinder::directory(Ino ino) {
  std::vector<std::pair<Ino, std::string>> below;
  Ino known = ino;
  for (size_t bytes = 0;
       known != kRootIno && !directories_.contains(known) && bytes <= kMaxPathBytes;) {
    const Link link = TRY(tree_.inode(known)).link;
    auto entry = TRY(tree_.find_entry(link));
    if (!entry) return fail(kDamaged, "directory {} has no entry", known);
    bytes += entry->name.size() + (below.empty() ? 0 : 1);
    below.emplace_back(std::exchange(known, link.parent), std::move(entry->name));
  }
  std::optional<std::string> path;
  if (known == kRootIno) path.emplace();
  if (const auto found = directories_.find(known); found != directories_.end())
    path = found->second;
  for (; path && !below.empty(); below.pop_back()) {
    path->append(path->empty() ? "" : "/").append(below.back().second);
    if (path->size() > kMaxPathBytes) path.reset();
    // Its parent too, since the next is most often a sibling.
    if (below.size() <= 2) remember(below.back().first, path);
  }
  if (path) return std::move(*path);
  remember(ino, std::nullopt);
  return too_long();
}

Result<std::string> PathFinder::path(Link link) {
  const auto entry = TRY(tree_.find_entry(link));
  if (!entry) return fail(kDamaged, "directory {} has no entry {}", link.parent, link.cookie);
  std::string path = join_path(TRY(directory(link.parent)), entry->name);
  if (path.size() > kMaxPathBytes) return too_long();
  return path;
}

Result<Lookup::Reached> Lookup::follow(const Tree& tree, std::string_view path) {
  if (followed_ && path == path_) return steps_.back();
  const auto shared = static_cast<size_t>(std::ranges::mismatch(path, path_).in1 - path.begin());
  const auto is_shared = [&](size_t bytes) {
    return bytes <= shared && (bytes == path.size() || path[bytes] == '/');
  };
  while (steps_.size() > 1 && !is_shared(steps_.back().bytes)) steps_.pop_back();
  path_ = path;
  followed_ = false;
  for (const std::string_view name : split(path.substr(steps_.back().bytes), '/')) {
    const auto inode = TRY(tree.find_child(steps_.back().directory, name));
    if (!inode || !inode->is_directory()) break;
    steps_.push_back({static_cast<size_t>(name.end() - path.begin()), inode->ino});
  }
  followed_ = true;
  return steps_.back();
}

void Lookup::forget(Ino directory) {
  const auto step = std::ranges::find(steps_, directory, &Reached::directory);
  if (step == steps_.end()) return;
  steps_.erase(step, steps_.end());
  followed_ = false;
}

Result<std::optional<Inode>> Lookup::find(const Tree& tree, std::string_view path) {
  if (path.empty()) return tree.find_inode(kRootIno);
  const std::string_view directory = directory_of(path);
  const Reached reached = TRY(follow(tree, directory));
  if (reached.bytes < directory.size()) return std::optional<Inode>();
  return tree.find_child(reached.directory, base_name(path));
}

}  // namespace packfs
