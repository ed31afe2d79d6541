#pragma once

#include "packer/engine/volume.h"

namespace packfs {

// Where a copy goes, held against other writers.
class Replica {
 public:
  virtual ~Replica() = default;

  virtual ObjectStore& store() = 0;
  // Brings it to the source's last commit. Returns the runs that it no longer needs, having made
  // sure that we may still delete.
  virtual Result<std::vector<std::string>> commit(const Timeline& source,
                                                  const std::string& settings) = 0;
  // Drops what it has beside its objects and may hold erased files.
  virtual Status drop_erased() = 0;
  virtual Status confirm() { return {}; }
  virtual Status release() { return {}; }
};

// `name` is a path or a URL. `settings` are the source's.
Result<std::unique_ptr<Replica>> hold_destination(const std::string& name,
                                                  std::string_view settings,
                                                  const VolumeOptions& options);

}  // namespace packfs
