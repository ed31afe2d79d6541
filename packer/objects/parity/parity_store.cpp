#include "packer/objects/parity/parity_store.h"

#include <algorithm>
#include <set>

#include "base/coding.h"
#include "base/logging.h"
#include "packer/objects/parity/parity_code.h"

namespace packfs {
namespace {

std::string parity_name(const std::string& name) { return ParityStore::kFolder + "/" + name; }

}  // namespace

class ParityStore::ProtectingUpload final : public Upload {
 public:
  ProtectingUpload(ParityStore& store, std::string name, std::unique_ptr<Upload> inner)
      : store_(store), name_(std::move(name)), inner_(std::move(inner)) {}

  Status append(std::string_view bytes) override { return inner_->append(bytes); }

  Status finish() override {
    // Somebody may have deleted an earlier object of this name, and left its parity.
    ObjectStore& objects = *store_.inner_;
    if (objects.open_uncached(parity_name(name_)) &&
        objects.open_uncached(name_).failed_with(ENOENT))
      TRY(objects.remove(parity_name(name_)));
    TRY(inner_->finish());
    if (const Status added = store_.protect(name_); !added) {
      ++store_.failures_;
      log_warning(fmt::format("{} has no parity yet: {}", name_, added.error().message));
    }
    return {};
  }

 private:
  ParityStore& store_;
  const std::string name_;
  const std::unique_ptr<Upload> inner_;
};

class ParityStore::MendableObject final : public Readable {
 public:
  MendableObject(const ParityStore& store, std::string name, std::shared_ptr<const Readable> inner)
      : store_(store), name_(std::move(name)), inner_(std::move(inner)) {}

  const std::string& name() const override { return inner_->name(); }

  Result<uint64_t> size() const override {
    const auto known = patches();
    return known ? known->object_bytes : inner_->size();
  }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    auto bytes = read_patched(offset, count);
    return bytes.failed_with(EIO) && mend() ? read_patched(offset, count) : std::move(bytes);
  }

  bool mend() const override {
    const std::lock_guard lock(mending_);
    // Or each read of a lost file would go through all of the object again.
    if (store_.percent_ == 0 || hopeless_) return patches() != nullptr;
    auto found = search();
    hopeless_ = found ? !found->complete : found.failed_with(kDamaged);
    if (!found || !changes_anything(*found)) return patches() != nullptr;
    if (found->complete) store_.options_.on_mended(name_, found->size());
    const std::lock_guard storing(mutex_);
    patches_ = std::make_shared<const Patches>(std::move(*found));
    return patched_ = true;
  }

  Result<Patches> search() const {
    return find_patches(*inner_, TRY(store_.read_parity(name_)), store_.seed_of(name_));
  }
  bool changes_anything(const Patches& found) const {
    return !found.bytes.empty() || (found.complete && inner_->size() != found.object_bytes);
  }
  void take(Patches found) {
    patches_ = std::make_shared<const Patches>(std::move(found));
    patched_ = true;
  }

 private:
  std::shared_ptr<const Patches> patches() const {
    if (!patched_) return nullptr;
    const std::lock_guard lock(mutex_);
    return patches_;
  }

  Result<std::string> read_patched(uint64_t offset, size_t count) const {
    const auto known = patches();
    return known ? known->read(*inner_, offset, count) : inner_->read(offset, count);
  }

  const ParityStore& store_;
  const std::string name_;
  const std::shared_ptr<const Readable> inner_;
  mutable std::mutex mending_;
  mutable bool hopeless_ = false;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Patches> patches_;
  mutable std::atomic<bool> patched_ = false;
};

bool ParityStore::covers(std::string_view name) const {
  return std::ranges::count(options_.folders, name.substr(0, name.find('/'))) > 0;
}

uint64_t ParityStore::seed_of(std::string_view name) const {
  return checksum(name, options_.store_id);
}

Result<std::string> ParityStore::read_parity(const std::string& name) const {
  const auto parity = TRY(inner_->open_uncached(parity_name(name)));
  return parity->read(0, TRY(parity->size()));
}

Result<std::string> ParityStore::parity_for(const std::string& name) const {
  return make_parity(*TRY(inner_->open_uncached(name)), percent_, seed_of(name));
}

Result<std::unique_ptr<Upload>> ParityStore::create(const std::string& name) {
  auto upload = TRY(inner_->create(name));
  if (percent_ == 0 || !covers(name)) return upload;
  return std::make_unique<ProtectingUpload>(*this, name, std::move(upload));
}

Result<std::shared_ptr<const Readable>> ParityStore::mendable(
    const std::string& name, std::shared_ptr<const Readable> object) {
  if (!covers(name)) return object;
  return std::make_shared<const MendableObject>(*this, name, std::move(object));
}

Result<std::shared_ptr<const Readable>> ParityStore::open(const std::string& name) {
  return mendable(name, TRY(inner_->open(name)));
}

Result<std::shared_ptr<const Readable>> ParityStore::open_uncached(const std::string& name) {
  return mendable(name, TRY(inner_->open_uncached(name)));
}

// The parity goes first, so that no later object of this name can be taken for its own.
Status ParityStore::remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (percent_ > 0 && covers(name)) TRY(inner_->remove(parity_name(name)));
  return inner_->remove(name);
}

Status ParityStore::remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) {
  if (percent_ > 0 && covers(folder)) TRY(inner_->remove_unfinished(parity_name(folder), chooses));
  return inner_->remove_unfinished(folder, chooses);
}

Result<std::vector<DirectoryEntry>> ParityStore::list_parity() {
  std::vector<DirectoryEntry> all;
  if (percent_ == 0) return all;
  for (const std::string& folder : options_.folders)
    std::ranges::move(TRY(inner_->list(parity_name(folder))), back_inserter(all));
  return all;
}

Result<std::vector<std::string>> ParityStore::take_stock() {
  std::vector<std::string> unprotected;
  for (const std::string& folder : options_.folders) {
    // In this order, since an object is there before its parity.
    std::set<std::string> needless;
    for (const DirectoryEntry& parity : TRY(inner_->list(parity_name(folder))))
      needless.insert(parity.name);
    if (percent_ > 0) {
      for (const DirectoryEntry& object : TRY(inner_->list(folder))) {
        if (needless.erase(object.name) == 0) unprotected.push_back(folder + "/" + object.name);
      }
    }
    for (const std::string& name : needless) TRY(inner_->remove(parity_name(folder) + "/" + name));
  }
  return unprotected;
}

Result<bool> ParityStore::is_protected(const std::string& name) {
  const auto stored = read_parity(name);
  return stored && stored == parity_for(name).value_or("");
}

Status ParityStore::protect(const std::string& name) {
  const std::string parity = TRY(parity_for(name));
  const std::lock_guard lock(mutex_);
  TRY(inner_->open_uncached(name));
  if (inner_->open_uncached(parity_name(name))) TRY(inner_->remove(parity_name(name)));
  return put_object(*inner_, parity_name(name), parity);
}

Result<uint64_t> ParityStore::heal(const std::string& name,
                                   const std::function<Status(const Readable&)>& replace) {
  MendableObject object(*this, name, TRY(inner_->open_uncached(name)));
  auto searched = object.search();
  if (searched.failed_with(kDamaged) || searched.failed_with(ENOENT))
    return fail(ENODATA, "{} has no sound parity", name);
  Patches found = TRY(std::move(searched));
  if (!found.complete) return fail(kDamaged, "{} has more damage than its parity mends", name);
  if (!object.changes_anything(found)) return 0;
  const uint64_t wrong_bytes = std::max<uint64_t>(found.size(), 1);
  object.take(std::move(found));
  const std::lock_guard lock(mutex_);
  TRY(inner_->open_uncached(name));
  TRY(replace(object));
  return wrong_bytes;
}

}  // namespace packfs
