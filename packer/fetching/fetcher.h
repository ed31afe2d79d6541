#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/text.h"
#include "packer/objects/remote/remote_tree.h"

namespace packfs {

// The most that one request reads.
inline constexpr uint64_t kFetchBytes = 4 * kMiB;
// After so many failures that are not about one file, the server is taken to be down.
inline constexpr size_t kMostFailuresInARow = 20;

struct FetchOptions {
  size_t jobs = 32;  // how many requests may be under way
  // Asked before a wait and during it, which then fails with ECANCELED.
  std::function<bool()> interrupted;
  PathRange range;
};

// A request that is queued, under way or done. One that is dropped in the queue is never sent.
template <class T>
struct Task {
  std::shared_ptr<std::function<void()>> job;  // null if there is no request
  std::future<Result<T>> outcome;
};

// Makes the requests to one remote tree, side by side on threads of its own. Destroying it cancels
// them. Not thread-safe.
class Fetcher {
 public:
  static Result<std::shared_ptr<Fetcher>> connect(const std::string& url, FetchOptions options);
  ~Fetcher() { stop_.request_stop(); }

  size_t jobs() const { return options_.jobs; }

  // As in RemoteTree. Reads are sent in order, and the others go before them.
  Task<RemotePage> list(const std::string& folder, const std::string& cursor);
  Task<RemotePage> list_level(const std::string& folder, const std::string& cursor);
  Task<std::string> read(const RemoteEntry& file, uint64_t offset, size_t count);
  Task<void> remove(const RemoteEntry& entry);

  // These wait.
  Result<RemoteEntry> examine(const std::string& path);
  Result<RemotePage> take(Task<RemotePage> listing);
  // Fails with ECANCELED once the server seems to be down, which ends an import.
  Result<std::string> take(Task<std::string> reading);

 private:
  using Queue = std::deque<std::weak_ptr<std::function<void()>>>;

  explicit Fetcher(FetchOptions options) : options_(std::move(options)) {}

  template <class T>
  Task<T> start(Queue& queue, std::function<Result<T>()> request);
  template <class T>
  Result<T> wait_for(Task<T> task);
  void work(const std::stop_token& stop);

  const FetchOptions options_;
  std::stop_source stop_;
  std::unique_ptr<RemoteTree> tree_;
  size_t failures_in_a_row_ = 0;

  std::mutex mutex_;
  std::condition_variable_any queued_;
  Queue urgent_, reads_;
  std::vector<std::jthread> workers_;
};

}  // namespace packfs
