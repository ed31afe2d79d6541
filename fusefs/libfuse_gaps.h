#pragma once

// What the kernel offers and libfuse 3.14 does not pass on.

#include <linux/fuse.h>

#include <string_view>

struct fuse_session;

namespace packfs {

// Lets look-ups and listings in one directory be asked at the same time. Call it once the session
// is mounted.
void allow_parallel_lookups(fuse_session* session);

// A request for O_TMPFILE is laid out as one to create a file by this name, which no file can have.
inline constexpr std::string_view kNamelessFile = "/";
inline void disguise_tmpfile_as_create(fuse_in_header& request) {
  if (request.opcode == FUSE_TMPFILE) request.opcode = FUSE_CREATE;
}

}  // namespace packfs
