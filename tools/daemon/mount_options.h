#pragma once

#include <string>
#include <vector>

#include "base/logging.h"
#include "fusefs/kernel_mount.h"
#include "packer/replication/open.h"

namespace packfs {

struct MountOptions : KernelMount {
  bool foreground = false;
  bool syncs_names = false;
  std::string log_file;
  LogLevel log_level = LogLevel::kInfo;
  std::string metrics_address;  // empty for none
  std::string as_of;            // a WHEN; empty for the live tree
  uint64_t follow_seconds = 0;
  std::string url;  // of a remote store
  std::vector<std::string> identity_files, passphrase_files;
  StoreKey::Pointer key;  // of an encrypted store, once it is unlocked
  VolumeOptions volume;
  RemoteAccess remote;
  std::vector<std::string> lists;  // as they were added

  // As people know it: the URL of a remote store.
  const std::string& store_name() const { return url.empty() ? store : url; }

  // Takes a comma-separated list, as after -o. Fails with EINVAL and names the nearest option.
  Status add(std::string_view list);
  // Sets the store from a path or a URL, once all options are added.
  Status set_store(const std::string& typed);

  // For a worker, which may be of a later release and in another directory.
  std::string to_orders() const;
  static Result<MountOptions> from_orders(std::string_view orders);
};

// Those that have an effect. One that needs a value ends in '='.
std::vector<std::string> mount_option_names();

}  // namespace packfs
