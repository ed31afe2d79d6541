#pragma once

#include <string>
#include <vector>

#include "base/logging.h"
#include "packer/volume/volume.h"

namespace packfs {

struct MountOptions {
  std::string store;  // both canonical
  std::string mountpoint;
  bool foreground = false;
  std::string log_file;
  LogLevel log_level = LogLevel::kInfo;
  std::string metrics_address;  // empty for none
  bool guard = false;
  bool placeholder = false;
  std::string as_of;  // a WHEN; empty for the live tree
  VolumeOptions volume;
  std::vector<std::string> kernel_options;

  // Takes a comma-separated list, as after -o. Fails with EINVAL and names the nearest option.
  Status add(std::string_view list);
  // The list for libfuse.
  std::string for_libfuse() const;
};

// Those that have an effect. One that needs a value ends in '='.
std::vector<std::string> mount_option_names();

}  // namespace packfs
