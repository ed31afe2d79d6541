#include "index/tree/path.h"

#include <algorithm>
#include <cstring>

namespace packfs {

bool is_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.find('/') == std::string_view::npos &&
         name.find('\0') == std::string_view::npos;
}

std::string join_path(std::string_view directory, std::string_view name) {
  std::string path(directory);
  if (!path.empty() && !name.empty()) path += '/';
  return path.append(name);
}

std::string_view directory_of(std::string_view path) {
  return path.substr(0, std::max<size_t>(path.size() - base_name(path).size(), 1) - 1);
}

// An import asks this several times for each file, and rfind goes byte by byte.
std::string_view base_name(std::string_view path) {
  const auto* slash =
      path.empty() ? nullptr : static_cast<const char*>(memrchr(path.data(), '/', path.size()));
  return slash == nullptr ? path : path.substr(slash + 1 - path.data());
}

bool is_within(std::string_view path, std::string_view directory) {
  if (directory.empty() || path == directory) return true;
  return path.starts_with(directory) && (directory.back() == '/' || path[directory.size()] == '/');
}

const std::string* find_around(const PathSet& paths, std::string_view path) {
  for (size_t end = 0; end != std::string_view::npos && !paths.empty();) {
    end = path.find('/', end + 1);
    if (const auto found = paths.find(path.substr(0, end)); found != paths.end()) return &*found;
  }
  return nullptr;
}

}  // namespace packfs
