#include "packer/objects/cached_store.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "base/coding.h"
#include "base/lru_cache.h"
#include "base/text.h"
#include "packer/objects/cache_directory.h"

namespace packfs {
namespace {

constexpr uint64_t kBlockBytes = 256 * kKiB;
constexpr uint64_t kMostBlocksAtOnce = 32;
// Spares small reads the checksum of a whole block, and holds what is read ahead if the disk fails.
constexpr uint64_t kMemoryBytes = 32 * kMiB;

using Block = std::shared_ptr<const std::string>;

uint64_t blocks_in(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes; }

// What a store shares with its objects.
struct Cache {
  Cache(std::shared_ptr<ObjectStore> store, Disk& disk, std::string directory,
        uint64_t capacity_bytes)
      : remote(std::move(store)), files(disk, std::move(directory), capacity_bytes) {}

  std::shared_ptr<ObjectStore> remote;
  CacheDirectory files;
  LruCache<std::string, std::string> memory{kMemoryBytes};
};

// The names of an object's entries in the cache.
struct Keys {
  std::string stem;

  std::string size() const { return stem + "-size"; }
  std::string block(uint64_t index) const { return fmt::format("{}-{}", stem, index); }
};

class CachedObject final : public Readable {
 public:
  // `source` is opened when it is first needed, if it is null.
  CachedObject(std::shared_ptr<Cache> cache, std::string name, Keys keys, uint64_t size,
               std::shared_ptr<const Readable> source)
      : cache_(std::move(cache)),
        name_(std::move(name)),
        keys_(std::move(keys)),
        size_(size),
        source_(std::move(source)) {}

  const std::string& name() const override { return name_; }
  Result<uint64_t> size() const override { return size_; }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    if (removed_) return gone();
    const uint64_t end = offset + std::min<uint64_t>(count, size_ - std::min(offset, size_));
    std::string bytes;
    bytes.reserve(end - offset);
    for (uint64_t at = offset; at < end; at = offset + bytes.size()) {
      const uint64_t index = at / kBlockBytes;
      Block block = find(index);
      if (!block) block = TRY(fetch(index, blocks_in(end)));
      bytes.append(*block, at % kBlockBytes, end - at);
    }
    // Without its size, the blocks of an object are of no use in an outage.
    cache_->files.touch(keys_.size());
    return bytes;
  }

  // Nothing more of it enters the cache once this returns.
  void mark_removed() const {
    const std::lock_guard lock(keeping_);
    removed_ = true;
  }

 private:
  struct Fetch {
    uint64_t first = 0;
    std::shared_future<Result<std::vector<Block>>> blocks;
  };

  Failure gone() const { return fail(ENOENT, "cannot read {}: it was removed", name_); }

  uint64_t bytes_in(uint64_t first, uint64_t until) const {
    return std::min(size_, until * kBlockBytes) - first * kBlockBytes;
  }

  Block find(uint64_t index) const {
    const std::string key = keys_.block(index);
    Block block = cache_->memory.find(key);
    if (block) {
      cache_->files.touch(key);
    } else if (auto bytes = cache_->files.get(key)) {
      block = std::make_shared<const std::string>(std::move(*bytes));
      cache_->memory.insert(key, block, cost_in_memory(block));
    }
    return block && block->size() == bytes_in(index, index + 1) ? block : nullptr;
  }

  static uint64_t cost_in_memory(const Block& block) { return block->size() + 256; }

  // Where a fetch from `first` should end. It goes as far ahead as the blocks just before were
  // used, which doubles for each sequential reader and stays short for a random one.
  uint64_t plan(uint64_t first, uint64_t needed_until) const {
    uint64_t behind = 0;
    while (behind < std::min(first, kMostBlocksAtOnce) &&
           cache_->memory.find(keys_.block(first - behind - 1))) {
      ++behind;
    }
    const uint64_t limit = std::min(
        {std::max(needed_until, first + behind + 1), first + kMostBlocksAtOnce, blocks_in(size_)});
    uint64_t until = first + 1;
    while (until < limit && !cache_->memory.find(keys_.block(until)) &&
           !cache_->files.has(keys_.block(until))) {
      ++until;
    }
    return until;
  }

  // Readers of a block that is on its way share the outcome of that one request.
  Result<Block> fetch(uint64_t first, uint64_t needed_until) const {
    uint64_t until = plan(first, needed_until);
    std::unique_lock lock(mutex_);
    const auto next = fetching_.lower_bound(first);
    if (next != fetching_.end() && next->first == first) {
      const Fetch other = next->second;
      lock.unlock();
      return TRY(other.blocks.get())[first - other.first];
    }
    const Block arrived = cache_->memory.find(keys_.block(first));
    if (arrived && arrived->size() == bytes_in(first, first + 1)) return arrived;
    if (next != fetching_.end()) until = std::min(until, next->first);
    std::promise<Result<std::vector<Block>>> promise;
    const Fetch ours{first, promise.get_future()};
    for (uint64_t index = first; index < until; ++index) fetching_[index] = ours;
    lock.unlock();

    const Result<std::vector<Block>> blocks = download(first, until);
    promise.set_value(blocks);
    if (blocks) keep(first, *blocks);
    lock.lock();
    fetching_.erase(fetching_.lower_bound(first), fetching_.lower_bound(until));
    return TRY(blocks).front();
  }

  Result<std::vector<Block>> download(uint64_t first, uint64_t until) const {
    std::unique_lock lock(mutex_);
    std::shared_ptr<const Readable> source = source_;
    lock.unlock();
    if (!source) {
      source = TRY(cache_->remote->open(name_));
      if (TRY(source->size()) != size_) {
        cache_->files.erase(keys_.size());
        return fail(kDamaged, "{} has changed its size", source->name());
      }
      lock.lock();
      source_ = source;
      lock.unlock();
    }
    const std::string bytes =
        TRY(source->read_exactly(first * kBlockBytes, bytes_in(first, until)));
    std::vector<Block> blocks;
    for (size_t at = 0; at < bytes.size(); at += kBlockBytes)
      blocks.push_back(std::make_shared<const std::string>(bytes, at, kBlockBytes));
    return blocks;
  }

  void keep(uint64_t index, const std::vector<Block>& blocks) const {
    const std::lock_guard lock(keeping_);
    if (removed_) return;
    for (const Block& block : blocks) {
      const std::string key = keys_.block(index++);
      cache_->memory.insert(key, block, cost_in_memory(block));
      cache_->files.put(key, *block);
    }
    if (!cache_->files.get(keys_.size())) cache_->files.put(keys_.size(), encode(size_));
  }

  const std::shared_ptr<Cache> cache_;
  const std::string name_;
  const Keys keys_;
  const uint64_t size_;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Readable> source_;
  mutable std::map<uint64_t, Fetch> fetching_;  // by block

  mutable std::mutex keeping_;
  mutable std::atomic<bool> removed_ = false;
};

class CachedStore final : public ObjectStore {
 public:
  CachedStore(std::shared_ptr<Cache> cache, uint64_t store_id)
      : cache_(std::move(cache)), store_id_(store_id) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return cache_->remote->create(name);
  }

  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    if (const std::lock_guard lock(mutex_); open_.contains(name)) {
      if (auto object = open_[name].lock()) return object;
    }
    const Keys keys = keys_of(name);
    std::shared_ptr<const Readable> source;
    std::optional<uint64_t> size = cached_size(keys);
    if (!size) {
      source = TRY(cache_->remote->open(name));
      size = TRY(source->size());
      cache_->files.put(keys.size(), encode(*size));
    }
    const std::lock_guard lock(mutex_);
    std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
    auto object = open_[name].lock();
    if (!object) {
      object = std::make_shared<const CachedObject>(cache_, name, keys, *size, std::move(source));
      open_[name] = object;
    }
    return object;
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    return cache_->remote->list(folder);
  }

  // Even a removal that failed may have happened.
  Status remove(const std::string& name) override {
    Status removed = cache_->remote->remove(name);
    std::shared_ptr<const CachedObject> object;
    if (const std::lock_guard lock(mutex_); open_.contains(name))
      object = open_.extract(name).mapped().lock();
    if (object && removed) object->mark_removed();
    const Keys keys = keys_of(name);
    const uint64_t size = object ? TRY(object->size()) : cached_size(keys).value_or(0);
    for (uint64_t index = 0; index < blocks_in(size); ++index) {
      cache_->memory.erase(keys.block(index));
      cache_->files.erase(keys.block(index));
    }
    cache_->files.erase(keys.size());
    return removed;
  }

  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override {
    return cache_->remote->remove_unfinished(folder, chooses);
  }

 private:
  Keys keys_of(const std::string& name) const {
    return {fmt::format("{:016x}-{:016x}", store_id_, checksum(name))};
  }

  std::optional<uint64_t> cached_size(const Keys& keys) {
    const auto size = decode<uint64_t>(cache_->files.get(keys.size()).value_or(""));
    return size ? std::optional(*size) : std::nullopt;
  }

  const std::shared_ptr<Cache> cache_;
  const uint64_t store_id_;
  std::mutex mutex_;
  // Openers of one name share an object, and so its requests.
  std::map<std::string, std::weak_ptr<const CachedObject>> open_;
};

}  // namespace

std::unique_ptr<ObjectStore> with_disk_cache(std::shared_ptr<ObjectStore> remote, Disk& disk,
                                             std::string directory, uint64_t capacity_bytes,
                                             uint64_t store_id) {
  return std::make_unique<CachedStore>(
      std::make_shared<Cache>(std::move(remote), disk, std::move(directory), capacity_bytes),
      store_id);
}

}  // namespace packfs
