#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/exceptions.h"
#include "base/result.h"

namespace packfs {

// Does numbered jobs on threads of its own, ahead of one consumer who takes their results in order.
template <class T>
class WorkAhead {
 public:
  // No job starts while those that have started and are not taken cost `most_cost` together.
  WorkAhead(std::vector<uint64_t> costs, uint64_t most_cost, size_t threads,
            std::function<Result<T>(size_t job)> work)
      : costs_(std::move(costs)), most_cost_(most_cost), work_(std::move(work)) {
    while (threads_.size() < std::min(threads, costs_.size()))
      threads_.emplace_back([this](const std::stop_token& stop) { help(stop); });
  }

  bool has_ended() const { return taken_ == costs_.size(); }

  // Waits for the next result. It must not have ended.
  Result<T> take() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return done_.contains(taken_); });
    Result<T> result = std::move(done_.extract(taken_).mapped());
    cost_ -= costs_[taken_++];
    room_made_.notify_all();
    return result;
  }

 private:
  void help(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (room_made_.wait(lock, stop, [&] { return cost_ < most_cost_; }) &&
           !stop.stop_requested() && started_ < costs_.size()) {
      const size_t job = started_++;
      cost_ += costs_[job];
      lock.unlock();
      Result<T> result = catching([&] { return work_(job); });
      lock.lock();
      done_.emplace(job, std::move(result));
      if (job == taken_) finished_.notify_one();
    }
  }

  const std::vector<uint64_t> costs_;
  const uint64_t most_cost_;
  const std::function<Result<T>(size_t)> work_;

  std::mutex mutex_;
  std::condition_variable_any room_made_;
  std::condition_variable finished_;
  size_t started_ = 0;
  size_t taken_ = 0;
  uint64_t cost_ = 0;
  std::map<size_t, Result<T>> done_;
  std::vector<std::jthread> threads_;
};

}  // namespace packfs
