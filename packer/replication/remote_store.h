#pragma once

// A store at a URL: who may write to it, its settings, and where its timeline is
// (docs/store-format.md).

#include <atomic>
#include <functional>
#include <optional>
#include <stop_token>

#include "base/coding.h"
#include "packer/objects/object_store.h"

namespace packfs {

// Names the commits that copies have left, for when the source has forgotten them.
inline const std::string kCopiedFolder = "copied";

// The seam for reaching a URL. It contacts nothing yet.
using Connector = std::function<Result<std::unique_ptr<ObjectStore>>(const std::string& url,
                                                                     std::stop_token stop)>;
Result<std::unique_ptr<ObjectStore>> connect_to_url(const std::string& url, std::stop_token stop);

// The one with the highest number counts.
struct WriterRecord {
  enum class Kind : uint8_t { kRelease, kClaim, kCopy };

  uint64_t number = 0;  // 0 if there is no record
  Kind kind = Kind::kRelease;
  uint64_t token = 0;  // of the writer's state directory
  std::string holder;
  uint64_t remote_id = 0;  // tells this place from another that once had the URL
  // A take-over starts a new epoch, which has a timeline and ids of its own. So nothing that the
  // old writer still sends can be taken for the new one's.
  uint64_t epoch = 1;
  uint64_t first_id = 0;

  PACKFS_FIELDS(number, kind, token, holder, remote_id, epoch, first_id)
};

// The code of the error that another writer has taken over.
inline constexpr int kFenced = EROFS;

// Thread-safe.
class RemoteStore {
 public:
  RemoteStore(std::string url, std::shared_ptr<ObjectStore> objects)
      : url_(std::move(url)), objects_(std::move(objects)) {}

  const std::string& url() const { return url_; }

  // A damaged one reads as a claim by a stranger. Saves requests if it is still `known`.
  Result<WriterRecord> last_writer(const WriterRecord& known = {}) const;
  // Makes `wanted` the record after `last`, and returns it. The first one needs a place that holds
  // nothing else. Fails with kFenced if another writer was quicker.
  Result<WriterRecord> succeed(const WriterRecord& last, WriterRecord wanted) const;
  // As succeed, with a claim by this process. Refuses a server that lacks put-if-absent.
  Result<WriterRecord> claim(const WriterRecord& last, WriterRecord::Kind kind, uint64_t token,
                             std::string_view purpose) const;
  Status release(const WriterRecord& own) const;
  // Succeeds only if nobody has taken over yet, so any later writer sees all that was sent before.
  Status confirm(const WriterRecord& own) const;
  // Ends a take-over: the timeline under epoch `own.number` is the store's from now on. No id up to
  // `used_id` is the old writer's to use again.
  Result<WriterRecord> begin_epoch(const WriterRecord& own, uint64_t used_id) const;

  // Fails with ENOENT if there are none.
  Result<std::string> read_settings() const;
  // A take-over writes them even if they are the same, to outrank what the old writer sends late.
  Status write_settings(const WriterRecord& own, std::string_view text, bool even_if_same) const;

 private:
  friend class RemoteObjects;

  // Fails with kDamaged.
  Result<WriterRecord> read_record(uint64_t number) const;
  Result<WriterRecord> guess_damaged_record(uint64_t number) const;

  std::string url_;
  std::shared_ptr<ObjectStore> objects_;
};

// A remote store's objects under the names that a local store has, read through a cache on disk. An
// object that is removed while it is open reads as ESTALE.
class RemoteObjects final : public ObjectStore {
 public:
  RemoteObjects(const RemoteStore& remote, const WriterRecord& record, Disk& disk,
                const std::string& cache_directory, uint64_t cache_bytes);

  void set_epoch(uint64_t epoch) { epoch_ = epoch; }

  Result<std::unique_ptr<Upload>> create(const std::string& name) override;
  Result<std::shared_ptr<const Readable>> open(const std::string& name) override;
  Result<std::shared_ptr<const Readable>> open_uncached(const std::string& name) override;
  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override;
  Status remove(const std::string& name) override;
  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override;

 private:
  const RemoteStore remote_;
  const WriterRecord record_;
  std::shared_ptr<ObjectStore> direct_;
  std::unique_ptr<ObjectStore> cached_;
  std::atomic<uint64_t> epoch_;
};

}  // namespace packfs
