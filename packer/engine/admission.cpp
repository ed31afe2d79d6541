#include "packer/engine/admission.h"

#include "base/logging.h"

namespace packfs {

Status Admission::admit(const Change& change, uint64_t data_bytes) {
  // What a record and its share of the index take, beyond its data.
  constexpr uint64_t kChangeBytes = 256;
  TRY(parts_.replication.check_still_writer());
  const bool adds = adds_data(change);
  if (committer_.is_full(2)) {
    Status sealed = committer_.seal_if([&] { return committer_.is_full(2); });
    // If sealing fails for want of space, deletes are the way out.
    if (!sealed && (adds || committer_.is_full(4))) return sealed;
  }
  const auto unsealed_bytes = [&] { return parts_.live.unsealed().bytes; };
  const auto fits = [&] {
    return parts_.space.admits(data_bytes + kChangeBytes, unsealed_bytes());
  };
  if (!adds || fits()) return {};
  // Sealing frees the log, and the containers of deleted files.
  parts_.writer.reclaim_released();
  if (committer_.seal_if([&] { return unsealed_bytes() > 0; }) && fits()) return {};
  const std::lock_guard lock(mutex_);
  if (make_room_ && made_room_at_ != parts_.committed.state()->commit()) {
    log_failure(make_room_());
    made_room_at_ = parts_.committed.state()->commit();
  }
  if (fits()) return {};
  return fail(ENOSPC, "the disk of {} is full", parts_.space.path());
}

}  // namespace packfs
