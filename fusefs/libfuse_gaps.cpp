#include "fusefs/libfuse_gaps.h"

#include <fuse_lowlevel.h>
#include <unistd.h>

#include "fusefs/serving_loop.h"

namespace packfs {

void allow_parallel_lookups(fuse_session* session) {
  fuse_custom_io io{};
  io.read = [](int device, void* into, size_t room, void*) { return ::read(device, into, room); };
  io.writev = [](int device, iovec* parts, int count, void*) {
    if (ServingLoop::request().header().opcode == FUSE_INIT && count == 2)
      static_cast<fuse_init_out*>(parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
    return writev(device, parts, count);
  };
  fuse_session_custom_io(session, &io, fuse_session_fd(session));
}

}  // namespace packfs
