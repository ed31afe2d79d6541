#include "packer/transfer/replica.h"

#include "base/random.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/erased_cache.h"
#include "packer/replication/mirror.h"
#include "packer/replication/open.h"
#include "packer/replication/writer_lease.h"

namespace packfs {
namespace {

class LocalReplica final : public Replica {
 public:
  LocalReplica(const std::string& path, const SettingsFile& file, const VolumeOptions& options)
      : directory_(*options.disk, path), safeguards_(directory_, file) {}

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
    if (TRY(open_reader(directory_.path(), {.disk = options.disk}))->live().unsealed().bytes > 0) {
      return fail(EEXIST, "{} has changes of its own; copy to a new place", directory_.path());
    }
    return {};
  }

  ObjectStore& store() override { return *safeguards_.local(); }

  Result<std::vector<std::string>> commit(const Timeline& source,
                                          const std::string& settings) override {
    // Its log holds nothing, and would not lead on from the new commits.
    TRY(directory_.restart_log());
    // The settings go before commits that may need their format, unless they make it a store.
    const bool in_use = directory_.is_store();
    if (in_use) TRY(directory_.write_settings(settings));
    auto needless = TRY(mirror_timeline(source, store(), in_use));
    if (!in_use) TRY(directory_.write_settings(settings));
    TRY(directory_.disk().remove(unfinished_path_));
    return needless;
  }

  Status drop_erased() override {
    TRY(safeguards_.places().back().parity->take_stock());
    return directory_.clear_index();
  }
  Status release() override { return safeguards_.replace_healing(); }

 private:
  StoreDirectory directory_;
  Safeguards safeguards_;
  std::optional<StoreLock> lock_;
  std::string unfinished_path_;  // marks the directory as ours until it is a store
};

class RemoteReplica final : public Replica {
 public:
  Status hold(const std::string& url, const SettingsFile& file, const VolumeOptions& options) {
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
    store_ = safeguards_.emplace(state, file).around(stored_);
    return {};
  }

  ObjectStore& store() override { return *store_; }

  Result<std::vector<std::string>> commit(const Timeline& source,
                                          const std::string& settings) override {
    TRY(remote_->write_settings(record_, settings, /*even_if_same=*/takes_over_));
    if (!takes_over_) return mirror_timeline(source, *store_, /*in_use=*/true);
    stored_->set_epoch(record_.number);
    auto needless = TRY(mirror_timeline(source, *store_, /*in_use=*/false));
    const Head head = TRY(load_head(source));
    record_ = TRY(remote_->begin_epoch(record_, std::max(head.next_container, head.next_content)));
    takes_over_ = false;
    return needless;
  }

  Status drop_erased() override {
    TRY(safeguards_->places().back().parity->take_stock());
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
  std::shared_ptr<ObjectStore> store_;  // the same, with their safeguards
};

}  // namespace

Result<std::unique_ptr<Replica>> hold_destination(const std::string& name,
                                                  std::string_view settings,
                                                  const VolumeOptions& options) {
  const SettingsFile file =
      TRY(parse_settings_file(settings, is_url(name) ? StorePlace::kRemote : StorePlace::kLocal));
  if (is_url(name)) {
    auto remote = std::make_unique<RemoteReplica>();
    TRY(remote->hold(name, file, options));
    return remote;
  }
  auto local = std::make_unique<LocalReplica>(name, file, options);
  TRY(local->hold(options, file.store_id));
  return local;
}

}  // namespace packfs
