#pragma once

// Putting a session on its mountpoint and taking it off, so that an absent mount does not pass for
// an empty directory. Root mounts on top of a dead mount, which leaves no gap; the dead one stays
// beneath until the end. A placeholder is a mount that was dead from the start.

#include "base/descriptor.h"
#include "fusefs/kernel_mount.h"

struct fuse_session;

namespace packfs {

// Whether the mountpoint shows that its store has existed. If that store is missing now, its disk
// probably is, and a new one would be an empty directory in its place.
bool has_had_store(const std::string& mountpoint);

// For before the store is opened, which may take long or be refused.
Status restore_placeholder(const KernelMount& options);

// Makes the directory if it is missing.
Status attach(fuse_session* session, const KernelMount& options);

// Serves a mount that exists, through its descriptor of /dev/fuse.
Status attach_to(fuse_session* session, const Descriptor& device, const KernelMount& options);

// Detaches the dead mounts of a store from the top, but for the `keep` lowest.
Status clear_dead_mounts(const std::string& mountpoint, const std::string& store, size_t keep);

}  // namespace packfs
