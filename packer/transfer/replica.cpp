#include "packer/transfer/replica.h"

#include "base/random.h"
#include "packer/format/container_format.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/erased_cache.h"
#include "packer/replication/open.h"
#include "packer/replication/writer_lease.h"

namespace packfs {
namespace {

class LocalReplica final : public Replica {
 public:
  LocalReplica(const std::string& path, const SettingsFile& file, const StoreKey::Pointer& key,
               const VolumeOptions& options)
      : directory_(*options.disk, path), safeguards_(directory_, file, key) {}

  Status hold(const VolumeOptions& options, uint64_t store_id) {
    Disk& disk = directory_.disk();
    unfinished_path_ =
        fmt::format("{}/{}{:016x}", directory_.path(), StoreDirectory::kUnfinishedCopy, store_id);
    if (TRY(WriterLease::read(directory_))) {
      return fail(EINVAL, "{} is a state directory; name the store's URL", directory_.path());
    }
    if (!directory_.is_store() && !disk.exists(unfinished_path_)) {
      TRY(directory_.make_unused());
      TRY(disk.open(unfinished_path_, OpenMode::kUpdate));
      TRY(disk.sync_directory(directory_.path()));
    }
    lock_ = TRY(directory_.lock("packfs copy"));
    if (!directory_.is_store()) return directory_.clear_state();
    if (TRY(has_unsealed_changes(options))) {
      return fail(EEXIST, "{} has changes of its own; copy to a new place", directory_.path());
    }
    return {};
  }

  Safeguards& safeguards() override { return safeguards_; }

  Result<std::vector<std::string>> commit(const ReplicaPlan& plan, uint64_t /*used_id*/,
                                          const SendTimeline& send) override {
    if (plan.key_files) TRY(write_key_files(as_stored(), *plan.key_files));
    // Its log holds nothing, and would not lead on from the new commits.
    TRY(directory_.restart_log());
    // The settings go before commits that may need their format, unless they make it a store.
    const bool in_use = directory_.is_store();
    if (in_use) TRY(directory_.write_settings(plan.settings));
    auto needless = TRY(send(in_use));
    if (!in_use) TRY(directory_.write_settings(plan.settings));
    TRY(directory_.disk().remove(unfinished_path_));
    return needless;
  }

  Status drop_erased() override {
    TRY(as_stored().take_stock());
    return directory_.clear_index();
  }
  Status release() override { return safeguards_.replace_healing(); }

 private:
  Result<bool> has_unsealed_changes(const VolumeOptions& options) const {
    if (safeguards_.is_encrypted() && !safeguards_.key()) return directory_.log_has_bytes();
    const VolumeOptions reading{.disk = options.disk, .keys = options.keys};
    return TRY(open_reader(directory_.path(), reading))->live().unsealed().bytes > 0;
  }

  StoreDirectory directory_;
  Safeguards safeguards_;
  std::optional<StoreLock> lock_;
  std::string unfinished_path_;  // marks the directory as ours until it is a store
};

class RemoteReplica final : public Replica {
 public:
  Status hold(const std::string& url, const SettingsFile& file, const StoreKey::Pointer& key,
              const VolumeOptions& options) {
    const RemoteStore& remote = remote_.emplace(url, TRY(connect_to_url(url, {})));
    const WriterRecord last = TRY(remote.last_writer());
    if (last.kind == WriterRecord::Kind::kClaim) {
      return fail(EBUSY, "{} is in use by {}", url, printable(last.holder));
    }
    // A copy that did not finish has nothing to lose.
    takes_over_ = last.kind == WriterRecord::Kind::kCopy;
    record_ = TRY(remote.claim(last, WriterRecord::Kind::kCopy, random_number(), "packfs copy"));
    const StoreDirectory& state = state_.emplace(*options.disk, TRY(default_state_directory(url)));
    stored_ = std::make_shared<RemoteObjects>(remote, record_, state.disk(), state.cache_path(),
                                              prepare_state_directory(state, url) ? 64 * kMiB : 0);
    safeguards_.emplace(state, file, key).around(stored_);
    return {};
  }

  Safeguards& safeguards() override { return *safeguards_; }

  Result<std::vector<std::string>> commit(const ReplicaPlan& plan, uint64_t used_id,
                                          const SendTimeline& send) override {
    if (plan.key_files) {
      TRY(confirm());
      TRY(write_key_files(as_stored(), *plan.key_files));
    }
    TRY(remote_->write_settings(record_, plan.settings, /*even_if_same=*/takes_over_));
    if (!takes_over_) return send(/*in_use=*/true);
    stored_->set_epoch(record_.number);
    auto needless = TRY(send(/*in_use=*/false));
    record_ = TRY(remote_->begin_epoch(record_, used_id));
    takes_over_ = false;
    return needless;
  }

  Status drop_erased() override {
    TRY(as_stored().take_stock());
    return empty_cache(*state_);
  }
  Status confirm() override { return remote_->confirm(record_); }
  Status release() override { return takes_over_ ? Status() : remote_->release(record_); }

 private:
  std::optional<RemoteStore> remote_;
  WriterRecord record_;
  bool takes_over_ = false;
  std::optional<StoreDirectory> state_;
  std::optional<Safeguards> safeguards_;
  std::shared_ptr<RemoteObjects> stored_;
};

std::string copied_name(CommitNumber number, uint64_t hash) {
  return fmt::format("{}/{:010}-{:016x}", kCopiedFolder, number, hash);
}

}  // namespace

Result<std::vector<std::string>> Replica::mark(CommitNumber commit, uint64_t hash) {
  const std::string name = copied_name(commit, hash);
  if (const Status put = put_object(store(), name, ""); !put.failed_with(EEXIST)) TRY(put);
  std::vector<std::string> older;
  for (const DirectoryEntry& object : TRY(store().list(kCopiedFolder)))
    older.push_back(kCopiedFolder + "/" + object.name);
  std::erase(older, name);
  return older;
}

bool Replica::is_marked(CommitNumber commit, uint64_t hash) {
  return store().open_uncached(copied_name(commit, hash)) ||
         store().open_uncached(copied_name(commit, 0));
}

Result<bool> Replica::begin(uint64_t store_id) {
  const std::string begun = fmt::format("{}/begun-{:016x}", kCopiedFolder, store_id);
  if (store().open_uncached(begun)) return true;
  if (!TRY(store().list(container_format::kFolder)).empty()) return false;
  TRY(put_object(store(), begun, ""));
  return true;
}

Failure copy_has_diverged(const std::string& name) {
  return fail(EEXIST, "{} is another store, or has commits of its own; copy to a new place", name);
}

Result<std::unique_ptr<Replica>> hold_destination(const std::string& name, const ReplicaPlan& plan,
                                                  const VolumeOptions& options) {
  const SettingsFile file = TRY(
      parse_settings_file(plan.settings, is_url(name) ? StorePlace::kRemote : StorePlace::kLocal));
  if (is_url(name)) {
    auto remote = std::make_unique<RemoteReplica>();
    TRY(remote->hold(name, file, plan.key, options));
    return remote;
  }
  auto local = std::make_unique<LocalReplica>(name, file, plan.key, options);
  TRY(local->hold(options, file.store_id));
  return local;
}

}  // namespace packfs
