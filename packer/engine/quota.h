#pragma once

#include "index/table/overlay.h"
#include "index/tree/records.h"
#include "packer/engine/live_settings.h"

namespace packfs {

// The limits on the tree's totals. They refuse only growth, so a tree that is over one can shrink.
// Thread-safe.
class Quota {
 public:
  explicit Quota(const LiveSettings& settings) : settings_(settings) {}

  // These fail with EDQUOT if a change takes the tree further over a limit.
  Status admit(const Totals& before, const Totals& after) const;
  // The totals leave out a deleted file that is open, so `changed` counts as well if it is one.
  Status admit(const Overlay& edits, const Inode& changed) const;

 private:
  const LiveSettings& settings_;
};

}  // namespace packfs
