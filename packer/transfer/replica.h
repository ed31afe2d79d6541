#pragma once

#include "packer/engine/volume.h"

namespace packfs {

// What a copy is to have beside its containers, leaves and timeline.
struct ReplicaPlan {
  std::string settings;
  StoreKey::Pointer key;              // null for a plain copy, and for one who has no key
  std::optional<KeyFiles> key_files;  // none if the copy keeps its own
};

// Where a copy goes, held against other writers.
class Replica {
 public:
  // Writes the runs that it lacks, as mirror_timeline does.
  using SendTimeline = std::function<Result<std::vector<std::string>>(bool in_use)>;

  virtual ~Replica() = default;

  virtual Safeguards& safeguards() = 0;
  ObjectStore& store() { return *safeguards().places().back().objects; }
  ParityStore& as_stored() { return *safeguards().places().back().parity; }

  // Brings it to the source's last commit, whose ids are below `used_id`. Returns the runs that it
  // no longer needs.
  virtual Result<std::vector<std::string>> commit(const ReplicaPlan& plan, uint64_t used_id,
                                                  const SendTimeline& send) = 0;
  // Drops what it has beside its objects and may hold erased files.
  virtual Status drop_erased() = 0;
  // Makes sure that we may still delete.
  virtual Status confirm() { return {}; }
  virtual Status release() { return {}; }

  // Notes that a copy leaves it at this commit, and returns the names of the older notes. One who
  // has no key knows no hash, and gives 0.
  Result<std::vector<std::string>> mark(CommitNumber commit, uint64_t hash);
  bool is_marked(CommitNumber commit, uint64_t hash);
  // For a destination without a timeline: whether it is new, or a first copy of this store that has
  // stopped. If not, it is all that is left of some store.
  Result<bool> begin(uint64_t store_id);
};

Failure copy_has_diverged(const std::string& name);

// `name` is a path or a URL.
Result<std::unique_ptr<Replica>> hold_destination(const std::string& name, const ReplicaPlan& plan,
                                                  const VolumeOptions& options);

}  // namespace packfs
