#pragma once

#include <string>
#include <vector>

#include "base/logging.h"
#include "packer/volume/volume.h"

namespace packfs {

struct MountOptions {
  // Both canonical. For the writer of a remote store, its state directory; for a reader, its URL.
  std::string store;
  std::string mountpoint;
  bool foreground = false;
  std::string log_file;
  LogLevel log_level = LogLevel::kInfo;
  std::string metrics_address;  // empty for none
  bool guard = false;
  bool placeholder = false;
  std::string as_of;  // a WHEN; empty for the live tree
  uint64_t follow_seconds = 0;
  std::string url;  // of a remote store
  VolumeOptions volume;
  std::vector<std::string> kernel_options;

  // Takes a comma-separated list, as after -o. Fails with EINVAL and names the nearest option.
  Status add(std::string_view list);
  // Sets the store from a path or a URL, once all options are added.
  Status set_store(const std::string& typed);
  // The list for libfuse.
  std::string for_libfuse() const;
};

// Those that have an effect. One that needs a value ends in '='.
std::vector<std::string> mount_option_names();

}  // namespace packfs
