#pragma once

// Where containers and the timeline live: immutable objects named FOLDER/NAME. Thread-safe.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/disk.h"

namespace packfs {

// The code of an Error that says the server has dropped an upload, and a new one may succeed.
inline constexpr int kUploadAgain = ERESTART;

// An object being written. It is abandoned if destroyed unfinished.
class Upload {
 public:
  virtual ~Upload() = default;

  virtual Status append(std::string_view bytes) = 0;
  // Makes the object visible and durable, whole. Fails with EEXIST if the name is taken; after
  // any other failure the object may or may not exist.
  virtual Status finish() = 0;
};

// It is given the object's name without the folder, to which a dot and more may have been added.
using ChoosesUpload = std::function<bool(std::string_view name)>;
inline bool any_upload(std::string_view /*name*/) { return true; }

class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  virtual Result<std::unique_ptr<Upload>> create(const std::string& name) = 0;
  // Writes all of `source` as the object `name`. Starts anew a few times on kUploadAgain.
  virtual Status copy_in(const Readable& source, const std::string& name);
  // Fails with ENOENT if there is no such object.
  virtual Result<std::shared_ptr<const Readable>> open(const std::string& name) = 0;
  // For checking what the store itself holds.
  virtual Result<std::shared_ptr<const Readable>> open_uncached(const std::string& name) {
    return open(name);
  }
  // Finished objects, sorted, named without the folder. A missing folder is empty.
  virtual Result<std::vector<DirectoryEntry>> list(const std::string& folder) = 0;
  // Durable. Succeeds if there is no such object.
  virtual Status remove(const std::string& name) = 0;
  // Removes what crashes left of the uploads in `folder` that are chosen. None of those may be
  // under way.
  virtual Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) = 0;
};

Status put_object(ObjectStore& store, const std::string& name, std::string_view bytes);
Status upload_all(const Readable& source, Upload& upload);

}  // namespace packfs
