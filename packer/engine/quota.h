#pragma once

#include "index/table/overlay.h"
#include "packer/engine/live_settings.h"

namespace packfs {

// The limits on the tree's totals. They refuse only growth, so a tree that is over one can shrink.
// Thread-safe.
class Quota {
 public:
  explicit Quota(const LiveSettings& settings) : settings_(settings) {}

  // Fails with EDQUOT if these edits of the tree take it further over a limit.
  Status admit(const Overlay& edits) const;

 private:
  const LiveSettings& settings_;
};

}  // namespace packfs
