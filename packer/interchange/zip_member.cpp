#include "packer/interchange/zip_member.h"

#include "base/coding.h"

namespace packfs {
namespace {

constexpr uint64_t kLocalHeaderBytes = 30;
constexpr uint16_t kZip64 = 1, kTimes = 0x5455, kOldUnix = 0x5855, kOwner16 = 0x7855,
                   kOwner = 0x7875;

Status check_readable(const ZipEntry& entry) {
  static const std::map<uint16_t, std::string_view> unread{
      {1, "Shrink"}, {2, "Reduce"},  {3, "Reduce"},   {4, "Reduce"},
      {5, "Reduce"}, {6, "Implode"}, {9, "Deflate64"}};
  if ((entry.flags & ZipEntry::kEncrypted) != 0) return must_be_unpacked("is encrypted", "7z x");
  // Stored, Deflate, bzip2, LZMA, zstd, xz and PPMd.
  for (const int known : {0, 8, 12, 14, 93, 95, 98}) {
    if (entry.method == known) return {};
  }
  if (!unread.contains(entry.method)) {
    return must_be_unpacked(fmt::format("is compressed by method {}", entry.method), "7z x");
  }
  return must_be_unpacked(fmt::format("is compressed with {}", unread.at(entry.method)), "unzip");
}

void put_zip_extra(std::string& extra, uint16_t id, std::string_view contents) {
  put_fixed(extra, id, 2);
  put_fixed(extra, contents.size(), 2);
  extra += contents;
}

// With the sizes and checksum of the list, which a member's own header may lack.
std::string local_header(const ZipEntry& entry, std::string extra) {
  std::string sizes;
  put_fixed(sizes, entry.size, 8);
  put_fixed(sizes, entry.stored_size, 8);
  put_zip_extra(extra, kZip64, sizes);
  std::string header = "PK\3\4";
  put_fixed(header, 45, 2);  // the version that zip64 needs
  put_fixed(header, entry.flags & ~(ZipEntry::kSizesFollow | ZipEntry::kUtf8Name), 2);
  put_fixed(header, entry.method, 2);
  put_fixed(header, entry.dos_time, 4);
  put_fixed(header, entry.crc, 4);
  put_fixed(header, UINT64_MAX, 8);  // both sizes are in the extra field
  put_fixed(header, 1, 2);
  put_fixed(header, extra.size(), 2);
  return header + "x" + extra;
}

class LoneMember final : public Stream {
 public:
  LoneMember(std::string header, const FileRange& data, Meter& meter)
      : header_(std::move(header)), data_(data.descriptor, data.start, meter, data.size) {}

 private:
  Result<std::string_view> fill() override {
    return taken() == 0 ? std::string_view(header_) : data_.take(UINT64_MAX);
  }

  std::string header_;
  FileStream data_;
};

}  // namespace

Status ZipMember::open() {
  TRY(check_readable(entry_));
  const auto misplaced = [] { return fail(kDamaged, "it is not where the zip's list says"); };
  const uint64_t room = entry_.until - entry_.from;
  if (room < kLocalHeaderBytes) return misplaced();
  const std::string fixed = TRY(file_.read(entry_.from, kLocalHeaderBytes, meter_));
  Decoder lengths(std::string_view(fixed).substr(kLocalHeaderBytes - 4));
  const uint64_t name_bytes = lengths.fixed(2), extra_bytes = lengths.fixed(2);
  const uint64_t header_bytes = kLocalHeaderBytes + name_bytes + extra_bytes;
  if (!fixed.starts_with("PK\3\4") || header_bytes > room ||
      entry_.stored_size > room - header_bytes) {
    return misplaced();
  }
  const std::string rest =
      TRY(file_.read(entry_.from + kLocalHeaderBytes, name_bytes + extra_bytes, meter_));
  own_name_ = rest.substr(0, name_bytes);

  constexpr size_t kMostExtraBytes = 64;
  std::string extra;
  for (const uint16_t id : {kOldUnix, kTimes, kOwner16, kOwner}) {
    auto contents = find_zip_extra(std::string_view(rest).substr(name_bytes), id);
    if (!contents) contents = find_zip_extra(entry_.extra, id);
    if (!contents || contents->empty()) continue;
    put_zip_extra(extra, id, contents->substr(0, kMostExtraBytes));
    has_owner_ = has_owner_ || (id != kTimes && (id != kOldUnix || contents->size() >= 12));
  }
  const FileRange data{file_.descriptor, file_.start + entry_.from + header_bytes,
                       entry_.stored_size};
  bytes_ = std::make_unique<LoneMember>(local_header(entry_, std::move(extra)), data, meter_);
  archive_read_support_format_zip_streamable(reader_.get());
  TRY(reader_.open(*bytes_));
  header_ = TRY(reader_.next_entry());
  return header_ != nullptr ? Status() : misplaced();
}

void ZipMember::describe(Item& item) const {
  item.atime = item.mtime = {archive_entry_mtime(header_)};
  if (archive_entry_atime(header_) != 0) item.atime = {archive_entry_atime(header_)};
  if (!has_owner_) return;
  item.uid = static_cast<uint32_t>(archive_entry_uid(header_));
  item.gid = static_cast<uint32_t>(archive_entry_gid(header_));
}

Result<Piece> ZipMember::read() {
  // libarchive checks nothing of a member without data.
  const std::string_view bytes = entry_.stored_size == 0 ? "" : TRY(reader_.read());
  if (bytes.size() > entry_.size - given_ || (bytes.empty() && given_ < entry_.size) ||
      (entry_.size == 0 && entry_.crc != 0)) {
    return fail(kDamaged, "a file's bytes do not fit its size");
  }
  TRY(meter_.count_given(bytes.size()));
  return Piece{std::exchange(given_, given_ + bytes.size()), bytes};
}

}  // namespace packfs
