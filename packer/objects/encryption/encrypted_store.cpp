#include "packer/objects/encryption/encrypted_store.h"

#include <algorithm>
#include <mutex>

#include "base/logging.h"
#include "base/lru_cache.h"
#include "base/text.h"
#include "packer/objects/encryption/age_payload.h"

namespace packfs {
namespace {

using age::kChunkBytes;
using age::kSealedChunkBytes;

// For the chunks that a read has used only in part. By a number unique to the open object, and
// index.
using ChunkCache = LruCache<std::pair<uint64_t, uint64_t>, std::string>;
constexpr uint64_t kChunkCacheBytes = 16 * kMiB;

uint64_t plain_size(uint64_t stored_bytes) {
  const uint64_t chunks = stored_bytes - std::min(stored_bytes, kEncryptedStartBytes);
  const uint64_t rest = chunks % kSealedChunkBytes;
  return chunks / kSealedChunkBytes * kChunkBytes + rest -
         std::min<uint64_t>(rest, crypto::kTagBytes);
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('/') + 1); }

class EncryptingUpload final : public Upload {
 public:
  EncryptingUpload(std::unique_ptr<Upload> inner, const StoreKey& key, const std::string& name)
      : inner_(std::move(inner)), sealed_(key.header_for(name, file_key_).encode() + nonce_) {}

  // A full chunk waits, as only more bytes tell that it is not the last.
  Status append(std::string_view bytes) override {
    while (waiting_.size() + bytes.size() > kChunkBytes) {
      std::string_view chunk = bytes.substr(0, kChunkBytes - waiting_.size());
      bytes.remove_prefix(chunk.size());
      if (!waiting_.empty()) chunk = waiting_ += chunk;
      TRY(send(chunk, /*last=*/false));
    }
    waiting_ += bytes;
    return {};
  }

  Status finish() override {
    TRY(send(waiting_, /*last=*/true));
    return inner_->finish();
  }

 private:
  Status send(std::string_view chunk, bool last) {
    key_.seal(chunks_++, last, chunk, sealed_);
    Status sent = inner_->append(sealed_);
    sealed_.clear();
    waiting_.clear();
    return sent;
  }

  const std::unique_ptr<Upload> inner_;
  const std::string file_key_ = crypto::random_bytes(age::kFileKeyBytes);
  const std::string nonce_ = crypto::random_bytes(age::kPayloadNonceBytes);
  const age::PayloadKey key_{file_key_, nonce_};
  std::string sealed_, waiting_;
  uint64_t chunks_ = 0;
};

class EncryptedObject final : public Readable {
 public:
  EncryptedObject(std::shared_ptr<const Readable> stored, StoreKey::Pointer key, std::string name,
                  std::shared_ptr<ChunkCache> cache)
      : stored_(std::move(stored)),
        key_(std::move(key)),
        name_(std::move(name)),
        cache_(std::move(cache)) {}

  const std::string& name() const override { return stored_->name(); }
  Result<uint64_t> size() const override { return plain_size(TRY(stored_->size())); }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    const auto start = TRY(read_start());
    const uint64_t size = plain_size(start->stored_bytes);
    const uint64_t end = offset + std::min<uint64_t>(count, size - std::min(offset, size));
    if (!start->key || end == offset) return std::string(end - offset, '\0');
    std::string plain;
    plain.reserve(end - offset);
    const auto take = [&](uint64_t index, std::string_view chunk) {
      const uint64_t at = offset + plain.size();
      plain += chunk.substr(at - index * kChunkBytes, end - at);
    };
    uint64_t first = offset / kChunkBytes;
    uint64_t until = (end - 1) / kChunkBytes + 1;
    if (const auto cached = cache_->find({start->serial, first})) take(first++, *cached);
    const auto cached_last = first < until ? cache_->find({start->serial, until - 1}) : nullptr;
    if (cached_last) --until;
    const std::string sealed =
        first < until ? TRY(stored_->read(kEncryptedStartBytes + first * kSealedChunkBytes,
                                          (until - first) * kSealedChunkBytes))
                      : "";
    for (uint64_t index = first; index < until; ++index) {
      const std::string_view chunk = std::string_view(sealed).substr(
          std::min<uint64_t>((index - first) * kSealedChunkBytes, sealed.size()),
          kSealedChunkBytes);
      const uint64_t from = index * kChunkBytes;
      if (offset <= from && std::min(from + kChunkBytes, size) <= end) {
        decrypt(*start, index, chunk, plain);
        continue;
      }
      const auto partly_used = std::make_shared<std::string>();
      if (decrypt(*start, index, chunk, *partly_used))
        cache_->insert({start->serial, index}, partly_used, partly_used->size() + 256);
      take(index, *partly_used);
    }
    if (cached_last) take(until, *cached_last);
    return plain;
  }

  bool mend() const override {
    if (!stored_->mend()) return false;
    const std::lock_guard lock(mutex_);
    start_.reset();
    return true;
  }

  // Null unless the same bytes are right for that key and name.
  const Readable* stored_for(const StoreKey& key, std::string_view name) const {
    return key.id() == key_->id() && last_part(name) == last_part(name_) ? stored_.get() : nullptr;
  }

 private:
  struct Start {
    uint64_t serial = 0;
    uint64_t stored_bytes = 0;
    std::optional<age::PayloadKey> key;  // none if the header is not authentic
  };

  Result<std::shared_ptr<const Start>> read_start() const {
    static std::atomic<uint64_t> next_serial = 0;
    const std::lock_guard lock(mutex_);
    if (start_) return start_;
    const std::string bytes = TRY(stored_->read(0, kEncryptedStartBytes));
    Start start{next_serial++, TRY(stored_->size())};
    const auto header = age::Header::parse(bytes);
    const auto file_key = header ? key_->file_key_of(name_, *header) : fail(header.error());
    if (file_key) {
      start.key.emplace(*file_key, bytes.substr(header->encode().size()));
    } else {
      complain(file_key.error().message);
    }
    return start_ = std::make_shared<const Start>(std::move(start));
  }

  // Appends the chunk to `out`, or zeros in its place.
  bool decrypt(const Start& start, uint64_t index, std::string_view sealed,
               std::string& out) const {
    const uint64_t left = plain_size(start.stored_bytes) - index * kChunkBytes;
    const size_t end = out.size() + std::min(left, kChunkBytes);
    const bool authentic = start.key->unseal(index, left <= kChunkBytes, sealed, out);
    if (!authentic) complain(fmt::format("chunk {} was changed or cut", index));
    out.resize(end);
    return authentic;
  }

  void complain(const std::string& cause) const {
    if (!complained_.exchange(true))
      log_warning(fmt::format("{} is not authentic: {}", name(), cause));
  }

  const std::shared_ptr<const Readable> stored_;
  const StoreKey::Pointer key_;
  const std::string name_;
  const std::shared_ptr<ChunkCache> cache_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Start> start_;
  mutable std::atomic<bool> complained_ = false;
};

class EncryptedStore final : public ObjectStore {
 public:
  EncryptedStore(std::shared_ptr<ObjectStore> inner, const StoreKey::Pointer& key,
                 std::vector<std::string> folders)
      : inner_(std::move(inner)), key_(key), folders_(std::move(folders)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    if (!covers(name)) return inner_->create(name);
    if (!key_) return fail(ENOKEY);
    return std::make_unique<EncryptingUpload>(TRY(inner_->create(name)), *key_, name);
  }
  Status copy_in(const Readable& source, const std::string& name) override {
    const auto* encrypted = dynamic_cast<const EncryptedObject*>(&source);
    const Readable* stored =
        encrypted != nullptr && key_ ? encrypted->stored_for(*key_, name) : nullptr;
    return stored != nullptr && covers(name) ? inner_->copy_in(*stored, name)
                                             : ObjectStore::copy_in(source, name);
  }
  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    return decrypting(name, TRY(inner_->open(name)));
  }
  Result<std::shared_ptr<const Readable>> open_uncached(const std::string& name) override {
    return decrypting(name, TRY(inner_->open_uncached(name)));
  }
  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    auto entries = TRY(inner_->list(folder));
    for (DirectoryEntry& entry : entries)
      entry.size = covers(folder) ? plain_size(entry.size) : entry.size;
    return entries;
  }
  Status remove(const std::string& name) override { return inner_->remove(name); }
  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override {
    return inner_->remove_unfinished(folder, chooses);
  }

 private:
  bool covers(std::string_view name) const {
    return std::ranges::count(folders_, name.substr(0, name.find('/'))) > 0;
  }
  Result<std::shared_ptr<const Readable>> decrypting(const std::string& name,
                                                     std::shared_ptr<const Readable> stored) const {
    if (!covers(name)) return stored;
    if (!key_) return fail(ENOKEY);
    return std::make_shared<const EncryptedObject>(std::move(stored), key_, name, cache_);
  }

  const std::shared_ptr<ObjectStore> inner_;
  const StoreKey::Pointer& key_;
  const std::vector<std::string> folders_;
  const std::shared_ptr<ChunkCache> cache_ = std::make_shared<ChunkCache>(kChunkCacheBytes);
};

}  // namespace

std::shared_ptr<ObjectStore> with_encryption(std::shared_ptr<ObjectStore> inner,
                                             const StoreKey::Pointer& key,
                                             std::vector<std::string> folders) {
  return std::make_shared<EncryptedStore>(std::move(inner), key, std::move(folders));
}

}  // namespace packfs
