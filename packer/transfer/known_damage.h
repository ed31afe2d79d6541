#pragma once

#include "packer/engine/volume.h"

namespace packfs {

// Which files are harmed by the damage that was noted when it was made. It reads only those that
// lie in a damaged container.
class KnownDamage {
 public:
  explicit KnownDamage(Volume& volume);

  Result<bool> harms(const Inode& file) const;

 private:
  Volume& volume_;
  const bool any_;
  std::set<ContainerId> containers_;
};

}  // namespace packfs
