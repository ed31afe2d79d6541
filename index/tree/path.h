#pragma once

// Paths in the tree are relative to its root, which is "".

#include <set>
#include <string>
#include <string_view>

namespace packfs {

// A tree can be of any depth, but what spells a path out for each file stops at this length.
inline constexpr size_t kMaxPathBytes = size_t{16} << 10;

// Whether a directory can have an entry by this name, if it is not too long.
bool is_name(std::string_view name);
std::string join_path(std::string_view directory, std::string_view name);
// "" for a path in the root.
std::string_view directory_of(std::string_view path);
std::string_view base_name(std::string_view path);
// Whether `path` is `directory` or lies below it.
bool is_within(std::string_view path, std::string_view directory);

using PathSet = std::set<std::string, std::less<>>;
// The outermost of `paths` that `path` is within; null if there is none. None of them is the root.
const std::string* find_around(const PathSet& paths, std::string_view path);

}  // namespace packfs
