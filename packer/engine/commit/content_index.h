#pragma once

#include <mutex>

#include "index/leveldb/index.h"
#include "packer/engine/commit/state.h"
#include "packer/engine/storage/store_directory.h"

namespace packfs {

// Leads from a hash to some committed contents that had it. It is a database of its own on the
// disk, which is made from the timeline when it is needed, and only ever gives hints. So its
// failures are logged, and cost no more than a copy that is stored again. For the store's writer.
// Thread-safe.
class ContentIndex {
 public:
  // Smaller contents are not worth a link.
  static constexpr uint64_t kLeastBytes = 128;

  ContentIndex(StoreDirectory directory, std::shared_ptr<const RecordCipher> cipher,
               std::function<State::Pointer()> newest)
      : directory_(std::move(directory)), cipher_(std::move(cipher)), newest_(std::move(newest)) {}

  // Takes in the contents whose ids are above those that it has seen, and those from `again` on,
  // which may have been committed after higher ones. It fails only if `progress` does.
  Status catch_up(const Progress& progress, ContentId again = UINT64_MAX);

  // The newest first.
  std::vector<ContentId> find(uint64_t hash);

  // Forgets all, durably.
  Status clear();

 private:
  // Returns whether there is more to do.
  Result<bool> take_in_some(ContentId& again);
  Status open();
  Status clear_locked();

  const StoreDirectory directory_;
  const std::shared_ptr<const RecordCipher> cipher_;
  const std::function<State::Pointer()> newest_;

  std::mutex mutex_;
  std::shared_ptr<Index> index_;
  std::shared_ptr<const Table> rows_;
};

}  // namespace packfs
