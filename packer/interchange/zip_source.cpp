// The entries of a zip as items.

#include <linux/limits.h>
#include <zlib.h>

#include "base/coding.h"
#include "packer/interchange/archive_source.h"
#include "packer/interchange/zip_member.h"

namespace packfs {
namespace {

bool is_from_unix(const ZipEntry& entry) {
  constexpr uint8_t kUnix = 3, kMacOs = 19;
  return entry.system == kUnix || entry.system == kMacOs;
}

// The name, if the zip says that it is UTF-8: by a flag, or in an extra field that is up to date.
std::optional<std::string> unicode_name(const ZipEntry& entry) {
  if ((entry.flags & ZipEntry::kUtf8Name) != 0) return entry.name;
  Decoder in(find_zip_extra(entry.extra, 0x7075).value_or(""));
  const uint64_t sum =
      crc32_z(0, reinterpret_cast<const Bytef*>(entry.name.data()), entry.name.size());
  if (in.fixed(1) != 1 || in.fixed(4) != sum || in.rest().empty()) return std::nullopt;
  return std::string(in.rest());
}

// In Shift-JIS, GBK and Big5 the second byte of a character may be that of a backslash.
void turn_backslashes(std::string& name, bool charset_is_known) {
  uint8_t before = 0;
  for (char& byte : name) {
    if (byte == '\\' && (charset_is_known || before < 0x80)) byte = '/';
    before = byte;
  }
}

uint32_t mode_of(const ZipEntry& entry, std::string_view name) {
  constexpr uint32_t kReadOnly = 1, kDosFolder = 0x10;
  const uint32_t unix_mode = is_from_unix(entry) ? entry.attributes >> 16 : 0;
  const bool marked_as_folder =
      unix_mode != 0 ? S_ISDIR(unix_mode) : (entry.attributes & kDosFolder) != 0;
  // What has bytes is a file, whatever else it claims: zip marks what it read from a pipe as one.
  const bool is_folder = entry.size == 0 && (marked_as_folder || name.ends_with('/'));
  const uint32_t type = is_folder ? S_IFDIR : S_ISLNK(unix_mode) ? S_IFLNK : S_IFREG;
  if (unix_mode != 0)
    return type | (unix_mode & ALLPERMS) | (is_folder && !marked_as_folder ? 0111 : 0);
  return type | ((is_folder ? 0775 : 0664) & ((entry.attributes & kReadOnly) != 0 ? 0555 : 0777));
}

class ZipSource final : public ArchiveSource {
 public:
  ZipSource(ArchiveFile file, std::unique_ptr<Meter> counter, std::vector<ZipEntry> entries)
      : ArchiveSource(std::move(file), std::move(counter)), entries_(std::move(entries)) {}

 private:
  Result<std::optional<Item>> next_item() override {
    member_.reset();
    if (next_ == entries_.size()) return std::nullopt;
    const ZipEntry& entry = entries_[next_++];
    const auto name = name_of(entry);
    auto item = name ? item_of(entry, *name) : fail(name.error());
    if (item.failed_with(EFBIG)) return fail(item.error());
    if (item) return std::move(*item);
    member_.reset();
    return problem_item(name.value_or(entry.name), item.error().message);
  }

  Result<std::string> name_of(const ZipEntry& entry) const {
    const auto unicode = unicode_name(entry);
    std::string name = unicode ? *unicode : TRY(converted_name(entry.name));
    if (!is_from_unix(entry) && name.find('/') >= name.size() - 1) {
      turn_backslashes(name, unicode || !options().names_from.empty());
    }
    return name;
  }

  Result<Item> item_of(const ZipEntry& entry, const std::string& name) {
    const uint32_t mode = mode_of(entry, name);
    Item item = item_named(name, mode & S_IFMT);
    if (!item.problem.empty()) return item;
    TRY(member_.emplace(range_, entry, meter()).open());
    member_->describe(item);
    item.mode = mode;
    if (S_ISREG(mode)) item.size = entry.size;
    if (S_ISLNK(mode)) item.target = TRY(read_target(entry));
    expect_once(item);
    if (member_->own_name() != entry.name) {
      report_later(item, "the zip has two names for it, and this one may be damaged");
    }
    return item;
  }

  Result<std::string> read_target(const ZipEntry& entry) {
    if (entry.size >= PATH_MAX) return fail(EINVAL, "its target is more than Linux can hold");
    std::string target;
    for (Piece piece; !(piece = TRY(member_->read())).bytes.empty();) target += piece.bytes;
    return (entry.flags & ZipEntry::kUtf8Name) != 0 ? target : converted_name(target);
  }

  Result<Piece> next_piece() override { return member_ ? member_->read() : Piece{}; }

  const FileRange range_ = range();
  const std::vector<ZipEntry> entries_;
  size_t next_ = 0;
  std::optional<ZipMember> member_;
};

}  // namespace

OpenedSource open_zip(ArchiveFile& file) {
  // Finding the list is no progress.
  Meter uncounted(file.options, 0);
  auto entries = TRY(read_zip_list(file.range(), uncounted));
  if (!entries) return nullptr;
  auto meter = std::make_unique<Meter>(file.options, file.size());
  return std::make_unique<ZipSource>(std::move(file), std::move(meter), std::move(*entries));
}

}  // namespace packfs
