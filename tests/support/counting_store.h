#pragma once

#include <atomic>

#include "packer/objects/object_store.h"
#include "tests/support/test_store.h"

namespace packfs {

// Lets objects be read, and counts the reads.
class CountingStore final : public ObjectStore {
 public:
  explicit CountingStore(ObjectStore& store) : store_(store) {}

  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    return std::make_shared<const Counted>(TRY(store_.open(name)), reads);
  }
  Result<std::unique_ptr<Upload>> create(const std::string& /*name*/) override {
    return fail(EROFS);
  }
  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    return store_.list(folder);
  }
  Status remove(const std::string& /*name*/) override { return fail(EROFS); }
  Status remove_unfinished(const std::string& /*folder*/,
                           const ChoosesUpload& /*chooses*/) override {
    return fail(EROFS);
  }

  std::atomic<uint64_t> reads = 0;

 private:
  struct Counted final : Readable {
    Counted(std::shared_ptr<const Readable> opened, std::atomic<uint64_t>& counter)
        : object(std::move(opened)), count(counter) {}
    const std::string& name() const override { return object->name(); }
    Result<uint64_t> size() const override { return object->size(); }
    Result<std::string> read(uint64_t offset, size_t bytes) const override {
      ++count;
      return object->read(offset, bytes);
    }

    std::shared_ptr<const Readable> object;
    std::atomic<uint64_t>& count;
  };

  ObjectStore& store_;
};

// The store's leaves with nothing cached, read through `objects`.
inline LeafTable leaves_through(CountingStore& objects, const TestStore& store) {
  const State::Pointer state = store.state();
  return {{state, &state->rows()},
          std::make_shared<LeafReader>(objects, store.volume->committed().damage(), kMiB,
                                       [](ContainerId) { return true; })};
}

}  // namespace packfs
