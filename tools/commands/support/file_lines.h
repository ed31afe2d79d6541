#pragma once

#include <array>

#include "index/tree/records.h"

namespace packfs {

// How ls and find show a file.

struct FileType {
  uint32_t bits;
  char letter;
  std::string_view name;
};

inline constexpr std::array<FileType, 7> kFileTypes{{{S_IFREG, 'f', "file"},
                                                     {S_IFDIR, 'd', "directory"},
                                                     {S_IFLNK, 'l', "symlink"},
                                                     {S_IFIFO, 'p', "fifo"},
                                                     {S_IFSOCK, 's', "socket"},
                                                     {S_IFCHR, 'c', "character"},
                                                     {S_IFBLK, 'b', "block"}}};

std::string long_line(std::string_view name, const Inode& inode);
std::string json_line(std::string_view path, const Inode& inode);

}  // namespace packfs
