#include "packer/reading/scanned_containers.h"

#include "base/descriptor_limit.h"

namespace packfs {

class ScannedContainers::Reopening final : public Readable {
 public:
  Reopening(ScannedContainers& owner, std::string name) : owner_(owner), name_(std::move(name)) {}

  const std::string& name() const override { return name_; }
  Result<uint64_t> size() const override { return TRY(object())->size(); }
  Result<std::string> read(uint64_t offset, size_t count) const override {
    return TRY(object())->read(offset, count);
  }

 private:
  Result<std::shared_ptr<const Readable>> object() const {
    if (auto open = owner_.objects_.find(name_)) return open;
    auto opened = owner_.store_.open_uncached(name_);
    if (opened) owner_.objects_.insert(name_, *opened, 1);
    return opened;
  }

  ScannedContainers& owner_;
  const std::string name_;
};

ScannedContainers::ScannedContainers(Volume& volume, State::Pointer state)
    : store_(volume.committed().store()),
      state_(std::move(state)),
      objects_(volume.url().empty() ? descriptor_limit() / 32 + 1 : UINT64_MAX) {}

const ContainerReader* ScannedContainers::open(ContainerId id) {
  const auto [slot, is_new] = readers_.try_emplace(id);
  if (!is_new) return slot->second ? &*slot->second : nullptr;
  if (const auto record = load_container(*state_, id)) {
    auto reader = ContainerReader::open(
        std::make_shared<Reopening>(*this, container_format::object_name(*record)), &*record);
    if (reader && reader->trusted()) slot->second = std::move(*reader);
  }
  return slot->second ? &*slot->second : nullptr;
}

}  // namespace packfs
