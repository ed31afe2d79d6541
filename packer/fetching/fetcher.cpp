#include "packer/fetching/fetcher.h"

#include "base/descriptor_limit.h"
#include "base/exceptions.h"

namespace packfs {

Result<std::shared_ptr<Fetcher>> Fetcher::connect(const std::string& url, FetchOptions options) {
  raise_descriptor_limit();  // each job takes several
  std::shared_ptr<Fetcher> fetcher(new Fetcher(std::move(options)));
  fetcher->tree_ =
      TRY(connect_to_tree(url, {.stop = fetcher->stop_.get_token()}, fetcher->options_.range));
  return fetcher;
}

template <class T>
Task<T> Fetcher::start(Queue& queue, std::function<Result<T>()> request) {
  if (workers_.size() < options_.jobs)
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  const auto promise = std::make_shared<std::promise<Result<T>>>();
  Task<T> task{std::make_shared<std::function<void()>>(
                   [promise, send = std::move(request)] { promise->set_value(catching(send)); }),
               promise->get_future()};
  {
    const std::lock_guard lock(mutex_);
    queue.push_back(task.job);
  }
  queued_.notify_one();
  return task;
}

template <class T>
Result<T> Fetcher::wait_for(Task<T> task) {
  do {
    if (options_.interrupted && options_.interrupted()) return fail(ECANCELED, "interrupted");
  } while (task.outcome.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
  return task.outcome.get();
}

void Fetcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !urgent_.empty() || !reads_.empty(); })) {
    Queue& queue = urgent_.empty() ? reads_ : urgent_;
    const auto job = queue.front().lock();
    queue.pop_front();
    lock.unlock();
    if (job) (*job)();
    lock.lock();
  }
}

Task<RemotePage> Fetcher::list(const std::string& folder, const std::string& cursor) {
  return start<RemotePage>(urgent_, [=, this] { return tree_->list(folder, cursor); });
}

Task<RemotePage> Fetcher::list_level(const std::string& folder, const std::string& cursor) {
  return start<RemotePage>(urgent_, [=, this] { return tree_->list_level(folder, cursor); });
}

Task<std::string> Fetcher::read(const RemoteEntry& file, uint64_t offset, size_t count) {
  return start<std::string>(reads_, [=, this] { return tree_->read(file, offset, count); });
}

Task<void> Fetcher::remove(const RemoteEntry& entry) {
  return start<void>(urgent_, [=, this] { return tree_->remove(entry); });
}

Result<RemoteEntry> Fetcher::examine(const std::string& path) {
  return wait_for(start<RemoteEntry>(urgent_, [=, this] { return tree_->examine(path); }));
}

Result<RemotePage> Fetcher::take(Task<RemotePage> listing) { return wait_for(std::move(listing)); }

Result<std::string> Fetcher::take(Task<std::string> reading) {
  Result<std::string> bytes = wait_for(std::move(reading));
  failures_in_a_row_ = bytes.failed_with(EIO) ? failures_in_a_row_ + 1 : 0;
  if (failures_in_a_row_ < kMostFailuresInARow) return bytes;
  return fail(ECANCELED, "stopped after {} reads in a row had failed; the last: {}",
              failures_in_a_row_, bytes.error().message);
}

}  // namespace packfs
