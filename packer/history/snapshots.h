#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

// A mount numbers a snapshot's inodes with its id above these bits.
inline constexpr int kSnapshotIdShift = 44;

// Includes everything written before the call. Fails with EEXIST if the name is taken.
Result<Snapshot> create_snapshot(WritableVolume& volume, const std::string& name);
// Its space comes back at the next cleaning.
Status delete_snapshot(WritableVolume& volume, const std::string& name);
// Fails with ENOENT, and names the nearest.
Result<Snapshot> find_snapshot(const Table& state, const std::string& name);
// Oldest first.
Result<std::vector<Snapshot>> list_snapshots(const Table& state);

}  // namespace packfs
