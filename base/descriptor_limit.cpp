#include "base/descriptor_limit.h"

#include <sys/resource.h>

namespace packfs {

uint64_t descriptor_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

uint64_t raise_descriptor_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  return descriptor_limit();
}

}  // namespace packfs
