#pragma once

#include "index/leveldb/index.h"
#include "packer/engine/commit/content_index.h"
#include "packer/engine/commit/pins.h"
#include "packer/engine/storage/store_directory.h"

namespace packfs {

class CommitBuilder;

// The committed side of an open store: the timeline, and the index that follows it. The timeline
// is the truth. An index that fails is left behind, and is brought back later.
//
// The first group of calls is thread-safe; the caller serializes the second.
class CommittedState {
 public:
  // Opens the timeline alone, and writes nothing.
  static Result<std::unique_ptr<CommittedState>> open(const StoreDirectory& directory,
                                                      ObjectStore& store, uint64_t store_id,
                                                      uint64_t cache_bytes,
                                                      StoreKey::Pointer key = nullptr);

  State::Pointer state() const;
  // The same for a reader that needs no contents and may take any time: it keeps neither containers
  // nor the index.
  State::Pointer state_without_contents();
  LeafReader& leaf_reader() const { return *leaf_reader_; }
  ObjectStore& store() const { return store_; }
  // Null unless the store is encrypted.
  const StoreKey::Pointer& key() const { return key_; }
  Pins& pins() { return pins_; }
  ContentIndex& content_index() { return content_index_; }
  DamageNotes& damage() const { return *run_cache_->damage; }
  ContentId new_content_id() { return next_content_++; }
  // The first of `count` in a row.
  ContentId new_content_ids(uint64_t count) { return next_content_.fetch_add(count); }
  ContainerId new_container_id() { return next_container_++; }
  bool index_is_sound() const;
  const std::shared_ptr<RunCache>& run_cache() const { return run_cache_; }
  // Makes a new index from the timeline, for adopt_index. It takes long, and commits may go on.
  // Call it once at a time, and only after needs_new_index.
  Result<std::shared_ptr<Index>> build_index(const Progress& progress) const;
  // The newest state in the store, for a reader beside the writer.
  Result<State::Pointer> read_newest() const;

  // Fails with kDamaged if the index knows commits that the timeline has lost.
  Status open_index();
  // Offers the leftovers of crashes for deletion. Call it once the log has proved that no commit
  // is lost, before anything is written.
  Status find_leftovers();
  // Makes a finished commit the newest. After a failure there may be no way to tell whether
  // it is; then nothing more is published or deleted until it has been withdrawn.
  Status publish(CommitBuilder& commit);
  // The same in bounded memory, for edits that include the record of `head`.
  Status publish(const Head& head, const Timeline::Runs& edits, std::span<const Container> retired);
  // Makes the record of a finished commit's head one of its edits.
  void add_head(CommitBuilder& commit) const;
  bool has_uncertain_commit() const { return uncertain_.has_value(); }
  // For a reader: shows what read_newest gave.
  void move_to(const State& newest) { install(newest.head(), newest.timeline()); }
  void skip_ids_below(uint64_t first_id) {
    next_content_ = std::max(next_content_.load(), first_id);
    next_container_ = std::max(next_container_.load(), first_id);
  }
  // For a reader that packs containers for a job.
  void number_containers_from(ContainerId id) { next_container_ = id; }
  // Puts a merged run in place of those that it covers.
  void adopt(const Run::Pointer& run);
  // Lets go of an index that has failed, and reopens one that can be. Returns whether it is time to
  // build one, which is only once no State uses the old one.
  Result<bool> needs_new_index();
  // Puts an index into use, if it can be brought up to the last commit.
  Status adopt_index(const std::shared_ptr<Index>& index);
  void distrust_index() { *index_failed_ = true; }
  // Null while there is none.
  std::shared_ptr<Index> index() const { return index_; }
  // Deletes the objects that are free to go, and returns their ids.
  Result<std::vector<ContainerId>> collect();

 private:
  CommittedState(StoreDirectory directory, ObjectStore& store, uint64_t cache_bytes,
                 StoreKey::Pointer key);

  void install(const Head& head, Timeline timeline);
  Result<bool> is_in_newest(ContainerId id) const;
  Result<std::shared_ptr<Index>> open_level_db() const;
  Status withdraw_uncertain();
  using Edits = std::function<std::unique_ptr<Cursor>()>;
  Status publish(const Head& head, const Edits& edits, Status (Index::*apply)(Cursor&),
                 std::span<const Container> retired);
  // Whether the index is at the current commit afterwards.
  Result<bool> catch_up(Index& index, const Progress& progress = no_progress) const;

  const StoreDirectory directory_;
  ObjectStore& store_;
  const uint64_t cache_bytes_;
  const StoreKey::Pointer key_;
  const std::shared_ptr<RunCache> run_cache_;
  const std::shared_ptr<LeafReader> leaf_reader_;
  Pins pins_;
  ContentIndex content_index_{directory_, cipher_for(key_, "index"), [this] { return state(); }};
  std::atomic<ContentId> next_content_ = 0;
  std::atomic<ContainerId> next_container_ = 0;
  const std::shared_ptr<std::atomic<bool>> index_failed_;

  std::shared_ptr<Index> index_;
  std::weak_ptr<Index> last_index_;
  std::optional<CommitNumber> uncertain_;

  mutable std::mutex mutex_;
  State::Pointer state_;
};

}  // namespace packfs
