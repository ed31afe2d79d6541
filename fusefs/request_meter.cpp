#include "fusefs/request_meter.h"

#include <fuse_lowlevel.h>
#include <linux/fuse.h>

#include <algorithm>

#include "fusefs/libfuse_gaps.h"

namespace packfs {

RequestMeter::RequestMeter() {
  // clang-format off
  constexpr std::pair<int, std::string_view> kNames[]{
      {0, "other"}, {FUSE_LOOKUP, "lookup"}, {FUSE_GETATTR, "getattr"}, {FUSE_SETATTR, "setattr"},
      {FUSE_READLINK, "readlink"}, {FUSE_SYMLINK, "symlink"}, {FUSE_MKNOD, "mknod"},
      {FUSE_MKDIR, "mkdir"}, {FUSE_UNLINK, "unlink"}, {FUSE_RMDIR, "rmdir"},
      {FUSE_RENAME, "rename"}, {FUSE_RENAME2, "rename2"}, {FUSE_LINK, "link"}, {FUSE_READ, "read"},
      {FUSE_WRITE, "write"}, {FUSE_STATFS, "statfs"}, {FUSE_FSYNC, "fsync"},
      {FUSE_FSYNCDIR, "fsyncdir"}, {FUSE_SETXATTR, "setxattr"}, {FUSE_GETXATTR, "getxattr"},
      {FUSE_CREATE, "create"}, {FUSE_READDIRPLUS, "readdir"}};
  // clang-format on
  for (const auto& [opcode, name] : kNames) by_opcode_[opcode].name = name;
}

void RequestMeter::record(const fuse_buf& request, std::chrono::nanoseconds took) {
  // It is always in memory, as splicing is off.
  const auto* header = static_cast<const fuse_in_header*>(request.mem);
  uint32_t opcode = header->opcode;
  if (opcode == FUSE_MKNOD && S_ISREG(reinterpret_cast<const fuse_mknod_in*>(header + 1)->mode)) {
    opcode = FUSE_CREATE;
  } else if (opcode == FUSE_CREATE &&
             reinterpret_cast<const char*>(header + 1) + sizeof(fuse_create_in) != kNamelessFile) {
    return;  // the one that we refuse, after which files come by mknod
  }
  const bool named = opcode < by_opcode_.size() && !by_opcode_[opcode].name.empty();
  Operation& operation = by_opcode_[named ? opcode : 0];
  const double seconds = std::chrono::duration<double>(took).count();
  operation.requests[std::ranges::lower_bound(kBucketSeconds, seconds) - kBucketSeconds.begin()]
      .add();
  operation.nanos.add(took.count());
}

}  // namespace packfs
