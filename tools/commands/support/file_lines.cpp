#include "tools/commands/support/file_lines.h"

#include <sys/sysmacros.h>

#include <algorithm>

#include "base/calendar.h"
#include "base/text.h"
#include "tools/cli/json.h"

namespace packfs {
namespace {

FileType file_type_of(uint32_t mode) {
  const auto* found = std::ranges::find(kFileTypes, mode & S_IFMT, &FileType::bits);
  return found == kFileTypes.end() ? kFileTypes.front() : *found;
}

std::string mode_text(uint32_t mode) {
  std::string text = (S_ISREG(mode) ? '-' : file_type_of(mode).letter) + std::string("rwxrwxrwx");
  for (size_t bit = 0; bit < 9; ++bit) {
    if ((mode >> bit & 1) == 0) text[9 - bit] = '-';
  }
  if ((mode & S_ISUID) != 0) text[3] = text[3] == 'x' ? 's' : 'S';
  if ((mode & S_ISGID) != 0) text[6] = text[6] == 'x' ? 's' : 'S';
  if ((mode & S_ISVTX) != 0) text[9] = text[9] == 'x' ? 't' : 'T';
  return text;
}

}  // namespace

std::string long_line(std::string_view name, const Inode& inode) {
  const std::string size = S_ISCHR(inode.mode) || S_ISBLK(inode.mode)
                               ? fmt::format("{},{}", major(inode.device), minor(inode.device))
                               : std::to_string(inode.size);
  return fmt::format("{} {:3} {:5} {:5} {:>11} {} {}{}\n", mode_text(inode.mode), inode.links,
                     inode.uid, inode.gid, size, format_time(inode.mtime), printable(name),
                     S_ISLNK(inode.mode) ? " -> " + printable(inode.target) : "");
}

std::string json_line(std::string_view path, const Inode& inode) {
  Json json;
  json.text("path", path)
      .text("type", file_type_of(inode.mode).name)
      .number("size", inode.size)
      .text("mode", fmt::format("{:04o}", inode.mode & ALLPERMS))
      .number("uid", inode.uid)
      .number("gid", inode.gid)
      .number("links", inode.links)
      .text("mtime", format_time(inode.mtime));
  if (S_ISLNK(inode.mode)) json.text("target", inode.target);
  return json.line();
}

}  // namespace packfs
