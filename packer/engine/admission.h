#pragma once

#include <functional>
#include <mutex>

#include "packer/engine/committer.h"

namespace packfs {

// Decides whether a change may go ahead. It keeps writers waiting while sealing is behind, and
// refuses new data with ENOSPC near a full disk, once nothing more can be freed. Thread-safe.
class Admission {
 public:
  Admission(const Committer::Parts& parts, Committer& committer)
      : parts_(parts), committer_(committer) {}

  Status admit(const Change& change, uint64_t data_bytes);

  // Asked to free space before a writer is refused, once for each commit. Set it before any other
  // thread uses the volume.
  void set_room_maker(std::function<Status()> make_room) { make_room_ = std::move(make_room); }

 private:
  const Committer::Parts parts_;
  Committer& committer_;
  std::function<Status()> make_room_;
  std::mutex mutex_;
  std::optional<CommitNumber> made_room_at_;
};

}  // namespace packfs
