#pragma once

#include "packer/objects/object_store.h"

namespace packfs {

// A store in a directory. An object that is open stays readable after it is removed.
class LocalStore final : public ObjectStore {
 public:
  LocalStore(Disk& disk, std::string directory) : disk_(disk), directory_(std::move(directory)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override;
  Result<std::shared_ptr<const Readable>> open(const std::string& name) override;
  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override;
  Status remove(const std::string& name) override;
  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override;

  // Puts other bytes in an object's place, atomically. Those who have it open keep the old ones.
  Status replace(const std::string& name, const Readable& bytes);

 private:
  Result<std::unique_ptr<Upload>> start_upload(const std::string& name, bool replaces);
  std::string path(const std::string& name) const { return directory_ + "/" + name; }

  Disk& disk_;
  std::string directory_;
};

}  // namespace packfs
