#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace packfs {

// Keeps the most recently used values whose costs fit a capacity, and always the newest.
// Thread-safe; a value outlives its eviction for those who hold it.
template <class Key, class Value>
class LruCache {
 public:
  using Pointer = std::shared_ptr<const Value>;

  explicit LruCache(uint64_t capacity) : capacity_(capacity) {}

  Pointer find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = slots_.find(key);
    if (found == slots_.end()) return nullptr;
    order_.splice(order_.begin(), order_, found->second);
    return found->second->value;
  }

  void insert(const Key& key, Pointer value, uint64_t cost) {
    const std::lock_guard lock(mutex_);
    drop(key);
    order_.push_front({key, std::move(value), cost});
    slots_[key] = order_.begin();
    used_ += cost;
    while (used_ > capacity_ && order_.size() > 1) drop(order_.back().key);
  }

  void erase(const Key& key) {
    const std::lock_guard lock(mutex_);
    drop(key);
  }

 private:
  struct Slot {
    Key key;
    Pointer value;
    uint64_t cost;
  };

  void drop(const Key& key) {
    const auto found = slots_.find(key);
    if (found == slots_.end()) return;
    used_ -= found->second->cost;
    order_.erase(found->second);
    slots_.erase(found);
  }

  const uint64_t capacity_;
  std::mutex mutex_;
  std::list<Slot> order_;  // most recent first
  std::map<Key, typename std::list<Slot>::iterator> slots_;
  uint64_t used_ = 0;
};

}  // namespace packfs
