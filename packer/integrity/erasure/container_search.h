#pragma once

#include "packer/engine/volume.h"
#include "packer/format/tar_header.h"
#include "packer/integrity/erasure/erased_names.h"

namespace packfs {

struct ContainerFindings {
  std::vector<Container> holding;
  uint64_t searched = 0;
  // Among `holding`: those with dead bytes of which nothing tells any more whose they were.
  uint64_t doubtful = 0;
  std::vector<std::string> unreadable;  // why some could not be searched to the end
};

// Reads the tar headers of every container that is older than the erasure.
Result<ContainerFindings> search_containers(Volume& volume, const Erasure& erasure,
                                            SoughtPaths& sought, const Progress& progress);

// Whether a member has one of the paths, as its own or as that of its hard link.
bool names_any(const TarHeader& member, SoughtPaths& sought);
bool is_unnamed(const TarHeader& member);

}  // namespace packfs
