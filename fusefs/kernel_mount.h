#pragma once

#include <string>
#include <vector>

namespace packfs {

// A mount as the kernel is told of it.
struct KernelMount {
  // Both canonical. For the writer of a remote store, its state directory; for a reader, its URL.
  std::string store;
  std::string mountpoint;
  bool read_only = false;
  bool guard = false;
  bool placeholder = false;
  std::vector<std::string> kernel_options;

  // The list of options for libfuse.
  std::string for_libfuse() const;
};

}  // namespace packfs
