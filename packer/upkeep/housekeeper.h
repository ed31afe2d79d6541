#pragma once

#include "packer/upkeep/compact.h"

namespace packfs {

// Decides what upkeep a volume needs, and does it: expiry, cleaning, merging the timeline, folding
// and repacking. It has no thread and goes by the volume's clock. Not thread-safe.
class Housekeeper {
 public:
  explicit Housekeeper(WritableVolume& volume);

  // One round. Quick, and writes nothing, if nothing is due.
  Status run(const Progress& progress);

  // For a writer on a full disk: only what frees space, at once. It gives up if other work keeps
  // the maintenance lock, as that may be waiting for the writer.
  Status make_room();

  // Whether the settings let repacking run at this time.
  bool may_repack() const;
  // Everything that it has repacked so far.
  const RepackReport& report() const { return report_; }

 private:
  Status expire_if_due(const Progress& progress);
  Status clean_if_due(const Progress& progress);
  Status repack_if_due(const Progress& progress);
  Status tend_leaves_if_due(const Progress& progress);
  Result<std::vector<Ino>> changed_large_files(const State& state) const;

  WritableVolume& volume_;
  RepackReport report_;
  std::map<std::string, int64_t> next_expiry_seconds_;  // by encoded rule
  int64_t cleaned_seconds_ = 0;
  int64_t clean_pause_seconds_ = 0;
  int64_t settled_seconds_;
  CommitNumber folded_commit_;
  std::string planned_for_;  // all that the last plan went by
  int64_t tended_seconds_;
  int64_t tend_pause_seconds_ = 0;
  CommitNumber tended_commit_;     // the newest when the leaves were last tended
  CommitNumber quiet_commit_ = 0;  // the rows up to it were folded then
};

}  // namespace packfs
