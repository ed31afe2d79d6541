// The members of a tar as items.

#include <sys/sysmacros.h>

#include <algorithm>

#include "base/text.h"
#include "index/tree/acl.h"
#include "packer/interchange/acl_text.h"
#include "packer/interchange/archive_source.h"
#include "packer/interchange/compressed_file.h"
#include "packer/interchange/tar_reader.h"

namespace packfs {
namespace {

Result<uint32_t> type_of(const TarMember& member) {
  // 'D' is a directory of an incremental dump, and its data a list of names.
  static const std::map<char, uint32_t> types{{'2', S_IFLNK}, {'3', S_IFCHR}, {'4', S_IFBLK},
                                              {'5', S_IFDIR}, {'6', S_IFIFO}, {'D', S_IFDIR}};
  if (types.contains(member.type)) return types.at(member.type);
  if (member.type == 'M') return fail(ENOTSUP, "it is only the rest of a file from another volume");
  if (member.type == 'A') return fail(ENOTSUP, "its Solaris ACL is not kept");
  return member.name.ends_with('/') && member.size == 0 ? S_IFDIR : S_IFREG;
}

// Without padding, as bsdtar writes it.
std::string decode_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint64_t bits = 0, count = 0;
  for (const char digit : text.substr(0, text.find_first_not_of(kDigits))) {
    bits = bits << 6 | kDigits.find(digit);
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

void copy_xattrs(const TarMember& member, Item& item) {
  for (const auto& [key, value] : member.records) {
    const bool encoded = key.starts_with("LIBARCHIVE.xattr.");
    if (encoded || key.starts_with("SCHILY.xattr.")) {
      const std::string name = key.substr(key.find('.', key.find('.') + 1) + 1);
      item.xattrs[unescape(name).value_or(name)] = encoded ? decode_base64(value) : value;
    }
    if (key == "RHT.security.selinux") item.xattrs.try_emplace("security.selinux", value);
  }
}

class TarSource final : public ArchiveSource {
 public:
  TarSource(ArchiveFile file, std::unique_ptr<Meter> counter, std::unique_ptr<Stream> bytes)
      : ArchiveSource(std::move(file), std::move(counter)),
        bytes_(std::move(bytes)),
        reader_(*bytes_) {}

 private:
  Result<std::optional<Item>> next_item() override {
    while (true) {
      auto member = TRY(reader_.next());
      if (!member) return std::nullopt;
      member_ = std::move(*member);
      next_range_ = 0;
      auto item = item_of(member_);
      if (item.failed_with(EFBIG)) return fail(item.error());
      if (!item) return problem_item(member_.name, item.error().message);
      // That is how tar stores a name that it was given twice.
      if (item->link_to == item->path) continue;
      // Tars repeat a name to bring a newer file, but conversion may also make two names one.
      if (!options().names_from.empty() && item->problem.empty()) expect_once(*item);
      return std::move(*item);
    }
  }

  Result<Item> item_of(const TarMember& member) {
    const uint32_t type = TRY(type_of(member));
    Item item = item_named(TRY(converted_name(member.name)), type);
    if (!item.problem.empty()) return item;
    if (std::max({member.uid, member.gid, member.major, member.minor}) > UINT32_MAX) {
      return fail(EINVAL, "its owner's or device's number is absurd");
    }
    item.uid = static_cast<uint32_t>(member.uid);
    item.gid = static_cast<uint32_t>(member.gid);
    item.mode = type | member.permissions;
    item.mtime = member.mtime;
    item.atime = member.atime.value_or(member.mtime);
    if (member.type == '1') {
      const auto first = relative_path(TRY(converted_name(member.target)));
      if (!first) return fail(EINVAL, "it is a hard link to a name with '..'");
      item.link_to = *first;
      return item;
    }
    if (type == S_IFREG) item.size = member.size;
    if (type == S_IFLNK) item.target = TRY(converted_name(member.target));
    if (type == S_IFCHR || type == S_IFBLK) {
      item.device =
          makedev(static_cast<unsigned>(member.major), static_cast<unsigned>(member.minor));
    }
    copy_xattrs(member, item);
    TRY(copy_acls(member, item));
    return item;
  }

  Status copy_acls(const TarMember& member, Item& item) {
    for (const auto& [key, text] : member.records) {
      const bool is_access = key == "SCHILY.acl.access";
      if ((!is_access && key != "SCHILY.acl.default") || text.empty()) continue;
      const std::string name(is_access ? kAccessAcl : kDefaultAcl);
      if (item.xattrs.contains(name)) continue;
      // A few bytes can ask for an account to be looked up.
      TRY(meter().count_given(std::ranges::count(text, ':') * Meter::kItemBytes));
      std::string unknown;
      item.xattrs[name] = TRY(acl_from_text(text, accounts_, unknown));
      if (!unknown.empty()) {
        report_later(item,
                     fmt::format("its ACL lost the entry for '{}', who is unknown on this system",
                                 printable(unknown)));
      }
    }
    // bsdtar puts the owning group's rights where a mode has the mask.
    if (const auto access = item.xattrs.find(std::string(kAccessAcl));
        access != item.xattrs.end()) {
      const auto acl = Acl::parse(access->second);
      if (acl) item.mode = (item.mode & ~ACCESSPERMS) | acl->permissions();
    }
    return {};
  }

  Result<Piece> next_piece() override {
    for (; next_range_ < member_.data.size(); ++next_range_) {
      TarMember::Range& range = member_.data[next_range_];
      if (range.length == 0) continue;
      const Piece piece{range.offset, TRY(reader_.read(range.length))};
      range.offset += piece.bytes.size();
      range.length -= piece.bytes.size();
      return piece;
    }
    return Piece{member_.size};
  }

  std::unique_ptr<Stream> bytes_;
  TarReader reader_;
  TarMember member_;  // its ranges shrink as they are read
  size_t next_range_ = 0;
  Accounts accounts_;
};

}  // namespace

Result<bool> starts_tar(Stream& bytes) {
  const std::string_view start = TRY(bytes.peek());
  // A tar of no files is all zeros.
  return starts_tar_header(start) || has_tar_magic(start) ||
         (start.size() >= 1024 && start.find_first_not_of('\0') == start.npos);
}

OpenedSource open_tar(ArchiveFile file, std::unique_ptr<Meter> meter,
                      std::unique_ptr<Stream> bytes) {
  // Downloads are sometimes compressed once more.
  constexpr int kMostLayers = 3;
  for (int layers = 0; !TRY(starts_tar(*bytes)); ++layers) {
    if (layers == kMostLayers || !is_compressed_file(TRY(bytes->peek()))) {
      // What little there is may end in the real cause.
      if (TRY(bytes->peek()).size() < 1024) TRY(bytes->take_up_to(1024));
      return unknown_format();
    }
    bytes = TRY(uncompress_file(std::move(bytes), *meter));
  }
  return std::make_unique<TarSource>(std::move(file), std::move(meter), std::move(bytes));
}

}  // namespace packfs
