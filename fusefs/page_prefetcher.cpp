#include "fusefs/page_prefetcher.h"

#include <algorithm>

#include "fusefs/filesystem.h"
#include "fusefs/serving_loop.h"

namespace packfs {
namespace {

// To both sides, since a reader in name order may come to them in any order.
constexpr Cookie kReachEntries = 1024;
constexpr int kNearReadsToStart = 2;
constexpr size_t kRememberedDirectories = 64;
constexpr uint64_t kLargestPushedBytes = 64 * kKiB;
constexpr uint64_t kMostPushedBytes = 32 * kMiB;
// Pushed before the reader goes on, so that it seldom asks for the very file being pushed.
constexpr size_t kHeadStartFiles = 32;

}  // namespace

void PagePrefetcher::push_around(Node node, const std::function<void()>& reply) {
  // The reader has its bytes, and must not wait for a network because of other files.
  const bool gives_head_start = fs_.volume.url().empty();
  if (!gives_head_start) reply();
  const std::unique_lock lock(mutex_, std::try_to_lock);
  // Whoever needs a file that fails here meets the error again.
  const std::vector<Node> nodes = (lock ? choose(node) : fail(EBUSY)).value_or(std::vector<Node>());
  if (!nodes.empty()) ServingLoop::step_aside();
  const auto push_all = [this](std::span<const Node> some) {
    return std::ranges::all_of(some, [this](Node each) { return push(each); });
  };
  const size_t head_start = std::min(nodes.size(), kHeadStartFiles);
  const bool wanted = push_all(std::span(nodes).first(head_start));
  if (gives_head_start) reply();
  if (wanted) push_all(std::span(nodes).subspan(head_start));
}

Result<std::vector<Node>> PagePrefetcher::choose(Node node) {
  const NodeView at = TRY(fs_.nodes.view(node));
  const Inode read = TRY(at.inode());
  const auto [parent, cookie] = read.link;
  const Cookie before = std::exchange(last_read_, cookie);
  const bool near = std::max(before, cookie) - std::min(before, cookie) <= 2 * kReachEntries;
  near_reads_ = near ? std::min(near_reads_ + 1, kNearReadsToStart) : 0;
  std::vector<Node> nodes;
  if (near_reads_ < kNearReadsToStart || read.size > kLargestPushedBytes) return nodes;

  if (covered_.size() == kRememberedDirectories) covered_.clear();
  auto& [after, until] = covered_[at.base | parent];
  if (after < cookie && cookie <= until) return nodes;
  after = std::max(cookie - std::min(cookie, kReachEntries), until < cookie ? until : 0);
  std::vector<Entry> entries = TRY(at.tree().list(parent, after, 2 * kReachEntries));
  until = entries.empty() ? cookie : entries.back().cookie;
  const auto later = std::ranges::upper_bound(entries, cookie, {}, &Entry::cookie);
  std::rotate(entries.begin(), later, entries.end());
  uint64_t bytes = 0;
  for (const Inode& inode : TRY(at.tree().children(parent, entries))) {
    if (inode.ino == at.ino || !inode.is_file() || inode.size == 0 ||
        inode.size > kLargestPushedBytes) {
      continue;
    }
    if ((bytes += inode.size) > kMostPushedBytes) break;
    nodes.push_back(at.base | inode.ino);
  }
  return nodes;
}

// Fails too if the kernel does not know the file, and so has not listed the directory.
bool PagePrefetcher::push(Node node) {
  const auto bytes = fs_.read(node, 0, kLargestPushedBytes);
  return bytes && fs_.store_pages(node, *bytes);
}

}  // namespace packfs
