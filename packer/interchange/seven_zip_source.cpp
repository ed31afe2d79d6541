// Reads a 7z through libarchive.

#include <clocale>

#include "base/text.h"
#include "packer/interchange/archive_source.h"
#include "packer/interchange/confined_source.h"
#include "packer/interchange/libarchive_reader.h"

namespace packfs {
namespace {

// For the dictionary and the list of files. A larger archive gets more.
constexpr uint64_t kSevenZipMemoryBytes = 512 * kMiB;

Failure explained(const Error& error) {
  const auto says = [&](std::string_view words) {
    return error.message.find(words) != std::string::npos;
  };
  if (says("ncrypted")) return must_be_unpacked("is encrypted", "7z x");
  if (says("codec ID: 40109")) return must_be_unpacked("is compressed with Deflate64", "7z x");
  if (says("codec") || says("nsupported") || says("not supported")) {
    return must_be_unpacked(fmt::format("uses a rare method ({})", error.message), "7z x");
  }
  if (error.code == ENOMEM) return must_be_unpacked("asks for too much memory", "7z x");
  return fail(error);
}

class SevenZipSource final : public ArchiveSource {
 public:
  SevenZipSource(ArchiveFile file, std::unique_ptr<Meter> counter)
      : ArchiveSource(std::move(file), std::move(counter)) {}

  Status open() {
    archive_read_support_format_7zip(reader_.get());
    return reader_.open(range(), meter());
  }

 private:
  Result<std::optional<Item>> next_item() override {
    const auto next = reader_.next_entry();
    if (!next) return explained(next.error());
    archive_entry* entry = *next;
    if (entry == nullptr) return std::nullopt;
    given_ = 0;
    size_ = archive_entry_size(entry);
    // Even a file that is passed over has to be unpacked.
    TRY(meter().count_given(std::min<uint64_t>(size_, INT64_MAX / 2)));
    const std::string target = text_or_empty(archive_entry_symlink(entry));
    TRY(meter().count_given(target.size()));

    uint32_t type = archive_entry_filetype(entry);
    if (type == 0 || size_ > 0) type = S_IFREG;
    Item item = item_named(text_or_empty(archive_entry_pathname(entry)), type);
    if (!item.problem.empty()) return item;
    // libarchive makes up rights for everybody where Windows recorded none.
    const uint32_t permissions = archive_entry_perm(entry);
    if (permissions != (type == S_IFDIR ? 0777U : 0666U)) item.mode = type | permissions;
    if (archive_entry_mtime_is_set(entry) != 0) {
      item.atime = item.mtime = {archive_entry_mtime(entry),
                                 static_cast<uint32_t>(archive_entry_mtime_nsec(entry))};
    }
    item.size = size_;
    item.target = target;
    expect_once(item);
    return item;
  }

  Result<Piece> next_piece() override {
    const auto bytes = reader_.read();
    if (!bytes) return explained(bytes.error());
    if (bytes->empty() && given_ != size_) return cut_short();
    return Piece{std::exchange(given_, given_ + bytes->size()), *bytes};
  }

  LibarchiveReader reader_;
  uint64_t size_ = 0;
  uint64_t given_ = 0;
};

}  // namespace

// A 7z's list of files is itself compressed, and libarchive allocates whatever it claims.
OpenedSource open_seven_zip(ArchiveFile file) {
  static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const Confinement confinement{file.descriptor.get(), kSevenZipMemoryBytes + 4 * file.size(),
                                file.name, file.options.interrupted};
  return confined(confinement, [&]() -> OpenedSource {
    ::uselocale(unicode);  // which libarchive converts names to
    auto meter = std::make_unique<Meter>(file.options, file.size());
    auto source = std::make_unique<SevenZipSource>(std::move(file), std::move(meter));
    TRY(source->open());
    return source;
  });
}

}  // namespace packfs
