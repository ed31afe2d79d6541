#pragma once

#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/live_tree.h"
#include "packer/engine/maintenance_lock.h"
#include "packer/engine/space_guard.h"
#include "packer/replication/remote_store.h"

namespace packfs {

class Uploader;

struct VolumeOptions {
  Disk* disk = &system_disk();
  Clock clock = system_time;
  bool create = false;
  // Takes no lock and writes nothing, so it works on read-only media and beside a writer. It shows
  // the tree as it was when opened.
  bool read_only = false;
  // If read-only: leave out what is only in the log.
  bool committed_only = false;
  // For repair: pass over what is damaged in the log.
  bool skip_log_damage = false;
  std::string holder = "packfs";
  // Settings for as long as it is open.
  std::vector<std::pair<std::string, std::string>> overrides;

  // For a remote store. With no state directory, it has the default one.
  std::string state_directory;
  bool take_over = false;
  Connector connector = connect_to_url;
};

// What a remote store lacks so far.
struct UploadLag {
  uint64_t bytes = 0;  // of log and containers
  uint64_t commits = 0;
  Time since;  // of the oldest of either, if there is any
};

// An open store. Thread-safe. It does nothing by itself: its owner calls sync, seal_if_due and
// tidy from time to time. Destroying it is like a kill: all is in the log, but not committed.
class Volume {
 public:
  // `path` is a local store, a URL or a state directory.
  // Recovers from any crash. Damage that needs 'packfs repair' fails with kDamaged.
  static Result<std::unique_ptr<Volume>> open(const std::string& path,
                                              const VolumeOptions& options);

  View view() { return live_->view(); }
  // The tree at a commit. Fails with ERANGE unless that is retained or has a snapshot.
  Result<View> view_at(CommitNumber commit);
  // Fewer than `count` bytes only at the end of the file. The view ends before any data is read.
  Result<std::string> read(View view, Ino ino, uint64_t offset, uint64_t count);

  // The one way in. On return the change is in the log; after a failure nothing has changed.
  // It waits while sealing is behind, and refuses new data with ENOSPC near a full disk.
  // With `hold`, the inode returned is held as by View::hold.
  Result<Inode> apply(Change change, bool hold = false);
  // Returns how much was written, which is all unless a failure stopped it after a part.
  Result<uint64_t> write(Ino ino, uint64_t offset, std::string_view data);
  void release(Ino ino, uint64_t count);

  // Makes every change so far survive a power cut.
  Status sync();
  // The same for a user, who is also told once if sealing has found bytes of that file damaged.
  // The first caller after such a loss is told whichever file it names.
  Status fsync(Ino ino);
  // Packs and commits every change so far. Writes nothing if there is none.
  Status seal();
  Status seal_if_due();
  // Seals, and waits until the store has it all; else says what is pending. Only a remote one keeps
  // it waiting, and then it gives up with the failure of `still_wanted`.
  Status flush(const std::function<Status()>& still_wanted = [] { return Status(); });
  // The same wait, for work that writes containers, but only if many are pending.
  Status wait_for_uploads(const std::function<Status()>& still_wanted);
  // Makes a commit of what `edit` does to the draft, unless that is nothing. It must not change
  // what the tree shows: unsealed changes are applied on top afterwards.
  Status commit(CommitKind kind, const std::function<Status(CommitBuilder&)>& edit);
  // For changes made behind the kernel's back: seals, then commits what `edit` applies to the
  // tree, all or nothing. Other writers wait meanwhile. The extents that it writes must be sealed,
  // or be of contents that `add_contents` then adds.
  using Edit = std::function<Status(Overlay& tree, Time time)>;
  Status commit_changes(CommitKind kind, bool dry_run, const Edit& edit,
                        const std::function<Status(CommitBuilder&)>& add_contents = {});
  // Told after such a commit, with no lock held, of each entry (or with no name, each inode) that
  // a cache must forget. Set it before any other thread uses the volume.
  using Invalidator = std::function<void(Ino ino, std::string_view name)>;
  void set_invalidator(Invalidator invalidator) { invalidator_ = std::move(invalidator); }
  // Asked to free space before a writer is refused, once for each commit. Set it before any other
  // thread uses the volume.
  void set_room_maker(std::function<Status()> make_room) { make_room_ = std::move(make_room); }
  // Commits keep history, whatever the settings say, for as long as the result is held.
  std::shared_ptr<void> hold_history();
  // Runs `work` while no commit is under way, then moves to the state that it leaves.
  Status with_catalog(const std::function<Status(CommittedState&)>& work);
  // Deletes the containers that are free to go, and brings back an index that failed.
  Status tidy();
  // From now on, others who want the store wait for it rather than fail.
  void announce_closing();
  // Releases all inodes, flushes, and frees a remote store for other machines.
  Status close();

  // If read-only with committed_only: moves to the writer's last commit, and returns the inodes
  // that may have changed. Unless `even_if_forked`, it fails where a take-over has undone ours.
  Result<std::vector<Ino>> follow(bool even_if_forked);
  // Reads every byte of a remote store's own timeline. The caller holds the maintenance turn.
  Status check_remote_timeline();

  // With the overrides.
  Settings configured_settings() const;
  // As in effect: the same, with a block size that fits the disk.
  Settings settings() const;
  Result<std::string> settings_text() const;
  // Stores a setting and puts it into effect.
  Status configure(std::string_view name, std::string_view value);

  bool read_only() const { return !lock_; }
  Time now() const { return clock_(); }
  const StoreDirectory& directory() const { return directory_; }
  // Empty for a local store.
  const std::string& url() const { return url_; }
  Result<UploadLag> upload_lag() const;
  CommittedState& catalog() { return *catalog_; }
  SpaceGuard& space() { return space_; }
  Unsealed unsealed() const { return live_->unsealed(); }
  uint64_t lost_log_bytes() const { return live_->lost_bytes(); }
  // What is wrong at present, as sentences.
  std::vector<std::string> problems() const;
  // Held by repacking and cleaning, which run one at a time.
  MaintenanceLock& maintenance_turn() { return maintenance_turn_; }

 private:
  struct Remote;

  Volume(const std::string& path, std::string url, bool reads_site, const VolumeOptions& options);

  Status connect(const VolumeOptions& options);
  Result<SettingsFile> read_settings() const;
  void open_remote_store();
  Status learn_what_was_sent();
  void start_uploading();
  Status with_what_is_pending(const Status& sent) const;
  Status load(const VolumeOptions& options);
  Status recover(uint64_t store_id, const VolumeOptions& options);
  Result<Inode> append(const Change& change, std::string_view data, bool hold);
  Status make_way(const Change& change, uint64_t data_bytes);
  Status reclaim_orphans(bool release_all);
  // Whether the unsealed changes are `times` as many as one seal should take.
  bool is_full(uint64_t times) const;
  // Seals if `needed` still says so when no other commit is under way. In the second of a failure,
  // it repeats that instead, so that writers do not each wait for one.
  Status seal_while(const std::function<bool()>& needed);
  Status seal_locked();
  Status seal_cut(const LiveTree::Cut& cut);
  Status commit_exclusively(CommitKind kind, const Edit& edit,
                            const std::function<Status(CommitBuilder&)>& add_contents,
                            std::vector<std::string>& stale_keys);
  Status publish(CommitBuilder& draft);
  Status follow_catalog();

  const StoreDirectory directory_;
  const std::string url_;
  const bool reads_site_;  // and no state directory
  const Clock clock_;
  std::optional<StoreLock> lock_;
  std::shared_ptr<Remote> remote_;
  std::shared_ptr<ObjectStore> store_;
  std::unique_ptr<CommittedState> catalog_;
  std::unique_ptr<LiveTree> live_;
  std::unique_ptr<ContentReader> reader_;
  SpaceGuard space_;
  Invalidator invalidator_;
  std::function<Status()> make_room_;

  // Locks are taken in this order, and those of the parts above after them.
  std::mutex room_mutex_;
  std::optional<CommitNumber> made_room_at_;
  MaintenanceLock maintenance_turn_;
  std::mutex commit_mutex_;
  uint64_t damaged_log_end_ = 0;  // segments up to here are kept, not deleted
  std::weak_ptr<void> history_hold_;
  std::vector<run_format::Range> followed_runs_;
  std::mutex append_mutex_;
  // Changes that are not in the log may or may not be committed, so none can be logged on top.
  std::atomic<bool> tree_in_doubt_ = false;

  mutable std::mutex mutex_;
  Settings settings_;
  std::optional<Error> seal_failure_;
  Time seal_failed_at_;
  static constexpr Ino kAnyFile = 0;
  std::set<Ino> untold_losses_;
  bool has_lost_data_ = false;
  State::Pointer newest_;  // if read-only: where to look for contents that have moved

  std::shared_ptr<Uploader> uploader_;  // last, as its thread uses the rest
};

}  // namespace packfs
