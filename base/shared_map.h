#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "base/shared_memory.h"

namespace packfs {

// Plain values by number, in shared memory. Whenever its process is killed, the next one finds each
// entry either there or not. Not thread-safe.
template <class Value>
class SharedMap {
 public:
  explicit SharedMap(Descriptor file = Descriptor()) : memory_(kBlockBytes, std::move(file)) {
    for (size_t block = 0; block < memory_.blocks(); ++block) take_in(block);
  }

  Value* find(uint64_t key) {
    const auto found = used_.find(key);
    return found == used_.end() ? nullptr : &found->second->value;
  }

  // Adds `value` unless the key has one.
  Value& add(uint64_t key, const Value& value = {}) {
    if (Value* found = find(key)) return *found;
    if (free_.empty()) take_in(memory_.blocks());
    Cell* cell = used_[key] = free_.back();
    free_.pop_back();
    cell->value = value;
    cell->key_plus_one.store(key + 1, std::memory_order_release);
    return cell->value;
  }

  void erase(uint64_t key) {
    const auto found = used_.find(key);
    if (found == used_.end()) return;
    free_.push_back(found->second);
    found->second->key_plus_one = 0;
    used_.erase(found);
  }

  void for_each(const auto& visit) const {
    for (const auto& [key, cell] : used_) visit(key, cell->value);
  }

 private:
  static constexpr size_t kBlockBytes = size_t{256} << 10;

  struct Cell {
    std::atomic<uint64_t> key_plus_one;
    Value value;
  };

  void take_in(size_t block) {
    for (Cell& cell :
         std::span(static_cast<Cell*>(memory_.block(block)), kBlockBytes / sizeof(Cell))) {
      if (cell.key_plus_one == 0) {
        free_.push_back(&cell);
      } else {
        used_[cell.key_plus_one - 1] = &cell;
      }
    }
  }

  SharedMemory memory_;
  std::unordered_map<uint64_t, Cell*> used_;
  std::vector<Cell*> free_;
};

}  // namespace packfs
