#include "packer/replication/staged_store.h"

#include "base/logging.h"
#include "packer/engine/storage/container_check.h"
#include "packer/format/container_format.h"

namespace packfs {
namespace {

bool is_container(std::string_view name) { return name.starts_with(container_format::kFolder); }
bool is_leaf_object(std::string_view name) {
  return name.starts_with(container_format::kLeafFolder);
}

}  // namespace

// A container that is read from the state directory for as long as it is there.
class StagedStore::Moving final : public Readable {
 public:
  Moving(const std::shared_ptr<const Readable>& local, uint64_t size,
         std::shared_ptr<ObjectStore> remote, std::string object)
      : local_(local), size_(size), remote_(std::move(remote)), object_(std::move(object)) {}

  const std::string& name() const override { return object_; }
  Result<uint64_t> size() const override { return size_; }
  Result<std::string> read(uint64_t offset, size_t count) const override {
    if (const auto local = local_.lock()) return local->read(offset, count);
    std::unique_lock lock(mutex_);
    std::shared_ptr<const Readable> sent = sent_;
    lock.unlock();
    if (!sent) {
      const auto opened = remote_->open(object_);
      if (opened.failed_with(ENOENT)) return fail(kDamaged, "{} is missing", object_);
      sent = TRY(opened);
      const std::lock_guard storing(mutex_);
      sent_ = sent;
    }
    return sent->read(offset, count);
  }
  bool mend() const override {
    std::unique_lock lock(mutex_);
    const auto object = sent_ ? sent_ : local_.lock();
    lock.unlock();
    return object && object->mend();
  }

 private:
  const std::weak_ptr<const Readable> local_;
  const uint64_t size_;
  const std::shared_ptr<ObjectStore> remote_;
  const std::string object_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Readable> sent_;
};

Result<std::shared_ptr<const Readable>> StagedStore::open(const std::string& name) {
  if (!is_container(name)) {
    auto local = local_.open(name);
    return is_leaf_object(name) && local.failed_with(ENOENT) ? remote_->open(name) : local;
  }
  {
    const std::lock_guard lock(mutex_);
    const auto local = open_.contains(name) ? open_[name] : local_.open(name);
    if (!local.failed_with(ENOENT)) {
      const auto file = open_[name] = TRY(local);
      return std::make_shared<const Moving>(file, TRY(file->size()), remote_, name);
    }
  }
  return remote_->open(name);
}

Result<std::shared_ptr<const Readable>> StagedStore::open_uncached(const std::string& name) {
  if (is_leaf_object(name) && was_sent(name)) return remote_->open_uncached(name);
  auto local = local_.open(name);
  return is_container(name) && local.failed_with(ENOENT) ? remote_->open_uncached(name) : local;
}

Result<std::vector<DirectoryEntry>> StagedStore::list(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  std::vector<DirectoryEntry> entries = TRY(local_.list(folder));
  if (!is_container(folder) && !is_leaf_object(folder)) return entries;
  std::map<std::string, uint64_t> sizes;
  for (const DirectoryEntry& entry : entries) sizes[entry.name] = entry.size;
  for (const auto& [name, size] : sent_) {
    if (name.starts_with(folder)) sizes[name.substr(folder.size() + 1)] = size;
  }
  entries.clear();
  for (const auto& [name, size] : sizes) entries.push_back({name, size});
  return entries;
}

Status StagedStore::remove(const std::string& name) {
  TRY(local_.remove(name));
  if (!is_container(name) && !is_leaf_object(name)) return {};
  const std::lock_guard lock(mutex_);
  open_.erase(name);
  sent_.erase(name);
  doomed_.emplace(name, std::chrono::steady_clock::now());
  return {};
}

Status StagedStore::mark_sent(const Container& container) {
  const std::string name = container_format::object_name(container);
  {
    const std::lock_guard lock(mutex_);
    sent_[name] = container.stored_bytes;
    if (is_leaf_object(name) || local_.open(name).failed_with(ENOENT)) return {};
  }
  TRY(local_.remove(name));
  const std::lock_guard lock(mutex_);
  open_.erase(name);
  return {};
}

Status StagedStore::adopt(const Container& object) {
  const std::string name = container_format::object_name(object);
  if (was_sent(name)) return {};
  if (is_leaf_object(name)) {
    TRY(local_.copy_in(*TRY(remote_->open_uncached(name)), name));
    TRY(check_container(local_, object, /*data=*/true));
  }
  return mark_sent(object);
}

bool StagedStore::was_sent(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return sent_.contains(name);
}

Status StagedStore::doom_leftovers(const RunningJobs& jobs) {
  std::map<std::string, ContainerId> leftovers;
  for (const auto& [name, bytes] : TRY(list_objects(*remote_)))
    leftovers[container_format::object_name(name)] = name.id;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, size] : sent_) {
    if (leftovers.erase(name) > 0) continue;
    // A seeming leftover may then hold the only copy.
    log_error(name + " is missing from the store; run 'packfs check'");
    return {};
  }
  for (const auto& [name, id] : leftovers) {
    if (!jobs.own(id) && local_.open(name).failed_with(ENOENT))
      doomed_.emplace(name, std::chrono::steady_clock::now());
  }
  return {};
}

std::vector<std::string> StagedStore::doomed_by(Moment moment) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, since] : doomed_) {
    if (since <= moment) names.push_back(name);
  }
  return names;
}

Status StagedStore::remove_doomed(const std::string& name) {
  TRY(remote_->remove(name));
  const std::lock_guard lock(mutex_);
  doomed_.erase(name);
  return {};
}

}  // namespace packfs
