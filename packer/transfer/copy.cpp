#include "packer/transfer/copy.h"

#include "packer/log/log.h"
#include "packer/mirror/mirror.h"
#include "packer/remote/remote_store.h"
#include "packer/store/local_store.h"
#include "packer/volume/tenure.h"

namespace packfs {
namespace {

// Names the commits that copies have left, for when the source has forgotten them.
const std::string kCopiedFolder = "copied";

std::string copied_name(CommitNumber number, uint64_t hash) {
  return fmt::format("{}/{:010}-{:016x}", kCopiedFolder, number, hash);
}

// Where a copy goes, held against other writers.
class Replica {
 public:
  virtual ~Replica() = default;

  virtual Store& store() = 0;
  // Brings it to the source's last commit. Returns the runs that it no longer needs, having made
  // sure that we may still delete.
  virtual Result<std::vector<std::string>> commit(const Timeline& source,
                                                  const std::string& settings) = 0;
  virtual Status confirm() { return {}; }
  virtual Status release() { return {}; }
};

class LocalReplica final : public Replica {
 public:
  LocalReplica(const std::string& path, const VolumeOptions& options)
      : directory_(*options.disk, path), store_(*options.disk, path) {}

  Status hold(const VolumeOptions& options, uint64_t store_id) {
    Disk& disk = directory_.disk();
    unfinished_path_ = fmt::format("{}/unfinished-copy-{:016x}", directory_.path(), store_id);
    if (TRY(Tenure::read(directory_))) {
      return fail(EINVAL, "{} is a state directory; name the store's URL", directory_.path());
    }
    if (!directory_.is_store() && !disk.exists(unfinished_path_)) {
      TRY(directory_.make_unused());
      TRY(disk.open(unfinished_path_, OpenMode::kUpdate));
      TRY(disk.sync_directory(directory_.path()));
    }
    lock_ = TRY(directory_.lock("packfs copy"));
    if (!directory_.is_store()) return directory_.clear_state();
    if (TRY(Volume::open(directory_.path(), {.disk = options.disk, .read_only = true}))
            ->unsealed()
            .bytes > 0) {
      return fail(EEXIST, "{} has changes of its own; copy to a new place", directory_.path());
    }
    return {};
  }

  Store& store() override { return store_; }

  Result<std::vector<std::string>> commit(const Timeline& source,
                                          const std::string& settings) override {
    // Its log holds nothing, and would not lead on from the new commits.
    TRY(directory_.empty_folder(directory_.log_path()));
    TRY(Log::create(directory_.disk(), directory_.log_path()));
    auto needless = TRY(mirror_timeline(source, store_, /*in_use=*/directory_.is_store()));
    TRY(directory_.disk().replace_file(directory_.settings_path(), settings));
    TRY(directory_.disk().remove(unfinished_path_));
    return needless;
  }

 private:
  StoreDirectory directory_;
  LocalStore store_;
  std::optional<StoreLock> lock_;
  std::string unfinished_path_;  // marks the directory as ours until it is a store
};

class RemoteReplica final : public Replica {
 public:
  Status hold(const std::string& url, const VolumeOptions& options) {
    const Site& site = site_.emplace(url, TRY(options.connector(url, {})));
    const WriterRecord last = TRY(site.last_writer());
    if (last.kind == WriterRecord::Kind::kClaim) {
      return fail(EBUSY, "{} is in use by {}", url, printable(last.holder));
    }
    // A copy that did not finish has nothing to lose.
    takes_over_ = last.kind == WriterRecord::Kind::kCopy;
    record_ = TRY(site.claim(last, WriterRecord::Kind::kCopy, random_id(), "packfs copy"));
    const StoreDirectory state(*options.disk, TRY(default_state_directory(url)));
    store_ = TRY(SiteStore::open(site, record_, state.disk(), state.cache_path(),
                                 prepare_state_directory(state, url) ? 64 * kMiB : 0));
    return {};
  }

  Store& store() override { return *store_; }

  Result<std::vector<std::string>> commit(const Timeline& source,
                                          const std::string& settings) override {
    TRY(site_->write_settings(record_, settings, /*even_if_same=*/takes_over_));
    if (!takes_over_) return mirror_timeline(source, *store_, /*in_use=*/true);
    store_->set_epoch(record_.number);
    auto needless = TRY(mirror_timeline(source, *store_, /*in_use=*/false));
    const Head head = TRY(load_head(source));
    record_ = TRY(site_->begin_epoch(record_, std::max(head.next_container, head.next_content)));
    takes_over_ = false;
    return needless;
  }

  Status confirm() override { return site_->confirm(record_); }
  Status release() override { return takes_over_ ? Status() : site_->release(record_); }

 private:
  std::optional<Site> site_;
  WriterRecord record_;
  bool takes_over_ = false;
  std::unique_ptr<SiteStore> store_;
};

class Copier {
 public:
  Copier(const std::string& name, Replica& destination, bool verify, const Progress& progress,
         CopyReport& report)
      : name_(name),
        destination_(destination),
        store_(destination.store()),
        verify_(verify),
        progress_(progress),
        report_(report) {}

  Status run(Volume& source) {
    const State::Pointer state = source.catalog().state();
    const auto held = TRY(containers_held(state->timeline()));
    TRY(store_.remove_unfinished(container_format::kFolder));
    TRY(store_.remove_unfinished(run_format::kFolder));

    std::map<std::string, uint64_t> others;
    for (const DirectoryEntry& object : TRY(store_.list(container_format::kFolder))) {
      if (container_format::parse_name(object.name))
        others[container_format::kFolder + "/" + object.name] = object.size;
    }
    std::vector<Container> lacking;
    uint64_t total = report_.bytes;
    for (const Container& container : TRY(all_records<Container>(*state, keys::kContainers))) {
      const std::string name = container_format::object_name(container);
      const auto known = held.find(name);
      if (known != held.end() && known->second != container.seek_table_hash) return diverged();
      const auto listed = others.extract(name);
      if (!verify_ && known != held.end() && listed && listed.mapped() == container.stored_bytes)
        continue;
      lacking.push_back(container);
      total += container.stored_bytes;
    }
    for (const Container& container : lacking) {
      TRY(progress_("copying", report_.bytes, total));
      TRY(send(source.catalog().store(), container));
    }

    const std::string mark = copied_name(state->commit(), state->head().commit.hash);
    if (const Status put = put_object(store_, mark, ""); !put.failed_with(EEXIST)) TRY(put);
    std::vector<std::string> needless =
        TRY(destination_.commit(state->timeline(), TRY(source.settings_text())));
    for (const DirectoryEntry& object : TRY(store_.list(kCopiedFolder))) {
      if (kCopiedFolder + "/" + object.name != mark)
        needless.push_back(kCopiedFolder + "/" + object.name);
    }
    TRY(destination_.confirm());
    for (const auto& [name, size] : others) needless.push_back(name);
    for (const std::string& name : needless) TRY(store_.remove(name));
    report_.removed = others.size();
    report_.commit = state->commit();
    return {};
  }

 private:
  Failure diverged() const {
    return fail(EEXIST, "{} is another store, or has commits of its own; copy to a new place",
                name_);
  }

  // The seek tables' hashes of those in its last commit, by name.
  Result<std::map<std::string, uint64_t>> containers_held(const Timeline& source) const {
    std::map<std::string, uint64_t> held;
    const auto last = TRY(last_commit_in(store_));
    if (!last) {
      // Containers with no timeline are from a first copy that stopped, or all that is left of a
      // store.
      const std::string begun =
          fmt::format("{}/begun-{:016x}", kCopiedFolder, TRY(load_head(source)).store_id);
      if (store_.open_uncached(begun)) return held;
      if (!TRY(store_.list(container_format::kFolder)).empty()) return diverged();
      TRY(put_object(store_, begun, ""));
      return held;
    }
    const Lineage lineage = TRY(lineage_of(*last, source));
    if (lineage == Lineage::kOther ||
        (lineage == Lineage::kForgotten &&
         !store_.open_uncached(copied_name(last->range.last, last->hash)))) {
      return diverged();
    }
    const Timeline timeline =
        TRY(Timeline::open(store_, last->store_id, std::make_shared<BlockCache>(kMiB)));
    for (const Container& container : TRY(all_records<Container>(timeline, keys::kContainers))) {
      held[container_format::object_name(container)] = container.seek_table_hash;
    }
    return held;
  }

  static Status check_source(Store& source, const Container& container) {
    Status sound = check_container(source, container, /*data=*/true);
    if (!sound.failed_with(kDamaged)) return sound;
    return fail(kDamaged, "{}; run 'packfs repair' on the source first", sound.error().message);
  }

  Status send(Store& source, const Container& container) {
    const std::string name = container_format::object_name(container);
    Status there = check_container(store_, container, /*data=*/true);
    if (there.failed_with(kDamaged)) {
      TRY(check_source(source, container));  // a damaged copy is better than none
      TRY(destination_.confirm());
      TRY(store_.remove(name));
    } else if (!there.failed_with(ENOENT)) {
      return there;
    }
    TRY(copy_object(*TRY(source.open_uncached(name)), store_, name));
    const Status arrived = check_container(store_, container, /*data=*/true);
    if (arrived.failed_with(kDamaged)) TRY(check_source(source, container));
    TRY(arrived);
    ++report_.containers;
    report_.bytes += container.stored_bytes;
    return {};
  }

  const std::string& name_;
  Replica& destination_;
  Store& store_;
  const bool verify_;
  const Progress& progress_;
  CopyReport& report_;
};

Result<std::unique_ptr<Replica>> hold_destination(const std::string& name, uint64_t store_id,
                                                  const VolumeOptions& options) {
  if (is_url(name)) {
    auto remote = std::make_unique<RemoteReplica>();
    TRY(remote->hold(name, options));
    return remote;
  }
  auto local = std::make_unique<LocalReplica>(name, options);
  TRY(local->hold(options, store_id));
  return local;
}

}  // namespace

Result<CopyReport> copy_store(const std::string& source, const std::string& destination,
                              bool verify, const VolumeOptions& options, const Progress& progress) {
  VolumeOptions reading = options;
  reading.read_only = reading.committed_only = true;
  auto volume = TRY(Volume::open(source, reading));
  const auto held =
      TRY(hold_destination(destination, volume->catalog().state()->head().store_id, options));
  CopyReport report;
  Status copied;
  // The source's writer may delete a container before we get to it. Then a later commit has its
  // contents in another, and what was copied so far is not sent again.
  while (!(copied = Copier(destination, *held, verify, progress, report).run(*volume))) {
    if (!copied.failed_with(ENOENT) && !copied.failed_with(ESTALE)) break;
    auto newer = Volume::open(source, reading);
    if (!newer || (*newer)->catalog().state()->commit() == volume->catalog().state()->commit())
      break;
    volume = std::move(*newer);
  }
  const Status released = held->release();
  TRY(copied);
  TRY(released);
  return report;
}

}  // namespace packfs
