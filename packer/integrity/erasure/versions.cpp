#include "packer/integrity/erasure/versions.h"

#include <set>

namespace packfs {

Status scan_versions(const Table& table, const std::string& prefix,
                     const std::function<Status(Version)>& visit) {
  for (const bool past : {true, false}) {
    TRY(table.scan(
        past ? keys::history_prefix(prefix) : prefix,
        [&](std::string_view key, std::string_view value) -> Result<bool> {
          auto [tree_key, ended] = past ? keys::parse_history(key)
                                        : keys::HistoryKey{std::string(key), Lifetime::kNever};
          TRY(visit({std::move(tree_key), std::string(value), {unstamp(value).born, ended}}));
          return true;
        }));
  }
  return {};
}

Result<std::vector<Version>> all_versions(const Table& table, const std::string& prefix) {
  std::vector<Version> versions;
  TRY(scan_versions(table, prefix, [&](Version version) {
    versions.push_back(std::move(version));
    return Status();
  }));
  return versions;
}

Result<std::vector<Version>> own_versions(const Table& table, Ino ino) {
  std::vector<Version> own = TRY(all_versions(table, keys::inode(ino)));
  // Most files have none of the other kinds, and each look costs as much as that one.
  std::set<std::string> prefixes;
  for (const Version& version : own) {
    const Inode inode = TRY(decode_inode(ino, version.body()));
    if (inode.xattr_bytes > 0) prefixes.insert(keys::parts(ino, keys::Part::kXattr));
    if (inode.tail_extents > 0) prefixes.insert(keys::parts(ino, keys::Part::kExtent));
    if (inode.links > 1 && !inode.is_directory())
      prefixes.insert(keys::parts(ino, keys::Part::kLink));
    if (inode.links == 0) prefixes.insert(keys::orphan(ino));
  }
  for (const std::string& prefix : prefixes)
    std::ranges::move(TRY(all_versions(table, prefix)), back_inserter(own));
  return own;
}

Result<std::vector<Naming>> namings_of(const Table& table, Ino ino,
                                       const std::vector<Version>& own) {
  std::set<Link> links;
  for (const Version& version : own) {
    const keys::TreeKey key = keys::parse_tree(version.key);
    if (key.part == keys::Part::kLink) links.insert(key.link());
    if (key.part == keys::Part::kInode) links.insert(TRY(decode_inode(ino, version.body())).link);
  }
  links.erase(Link{});
  std::vector<Naming> namings;
  for (const Link link : links) {
    TRY(scan_versions(table, keys::entry(link.parent, link.cookie),
                      [&](const Version& version) -> Status {
                        Entry entry = TRY(decode_entry(link.cookie, version.body()));
                        if (entry.ino == ino)
                          namings.push_back({link, std::move(entry.name), version.life});
                        return {};
                      }));
  }
  return namings;
}

}  // namespace packfs
