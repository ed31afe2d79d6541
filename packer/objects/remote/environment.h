#pragma once

// What the remote stores take from the process around them.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>

namespace packfs {

// "" if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The first that is not empty.
inline std::string first_of(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

// A path from a setting, made to outlast a change of directory. "" stays so.
inline std::string anchored(const std::string& path) {
  if (path.starts_with("~/")) return variable("HOME") + path.substr(1);
  if (path.empty() || path.starts_with('/')) return path;
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), std::free);
  return here ? here.get() + ("/" + path) : path;
}

}  // namespace packfs
