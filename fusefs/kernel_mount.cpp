#include "fusefs/kernel_mount.h"

#include <unistd.h>

namespace packfs {

std::string KernelMount::for_libfuse() const {
  std::string list = "default_permissions,noatime,subtype=packfs,fsname=";
  for (const char letter : store) {
    if (letter == ',' || letter == '\\') list += '\\';
    list += letter;
  }
  if (read_only) list += ",ro";
  if (geteuid() == 0) list += ",allow_other";
  for (const std::string& option : kernel_options) list += "," + option;
  return list;
}

}  // namespace packfs
