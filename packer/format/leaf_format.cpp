#include "packer/format/leaf_format.h"

#include <algorithm>

#include "base/compression.h"
#include "base/difference_coding.h"
#include "base/text.h"
#include "index/tree/path.h"
#include "packer/format/tar_header.h"

namespace packfs {
namespace {

constexpr int kLeafLevel = 3;
constexpr size_t kHashBytes = 8;

// A column at a time, each value as its difference to what the file before it suggests.
template <class Coder, class File>
void code_numbers(Coder& coder, std::span<File> files) {
  const LeafFile none;
  const auto column = [&](const auto& code) {
    const LeafFile* before = &none;
    for (File& file : files) code(file, *std::exchange(before, &file));
  };
  const auto like_before = [&](auto field, uint64_t step = 0) {
    column([&](File& file, auto& before) { coder.relative(file.*field, before.*field + step); });
  };
  // The seconds come first, so `likely` must choose by seconds alone.
  const auto times = [&](Time LeafFile::*field, const auto& likely) {
    column([&](File& file, auto& before) {
      coder.relative((file.*field).seconds, likely(file, before).seconds);
    });
    column([&](File& file, auto& before) {
      coder.relative((file.*field).nanos, likely(file, before).nanos);
    });
  };

  like_before(&LeafFile::cookie, 1);
  column([&](File& file, auto&) { coder.relative(file.ino, file.cookie); });
  like_before(&LeafFile::content, 1);
  like_before(&LeafFile::named);
  column([&](File& file, auto&) { coder.relative(file.changed, file.named); });
  like_before(&LeafFile::mode);
  like_before(&LeafFile::uid);
  like_before(&LeafFile::gid);
  like_before(&LeafFile::container);
  like_before(&LeafFile::size);
  column([&](File& file, auto& before) {
    coder.relative(file.offset,
                   before.offset + before.size + tar_padding(before.size) + kTarBlockBytes);
  });
  times(&LeafFile::ctime, [](auto&, const LeafFile& before) { return before.ctime; });
  times(&LeafFile::mtime, [](const LeafFile& file, const LeafFile& before) {
    return before.mtime.seconds == before.ctime.seconds ? file.ctime : before.mtime;
  });
  times(&LeafFile::atime, [](const LeafFile& file, const LeafFile& before) {
    return before.atime.seconds == before.mtime.seconds ? file.mtime : before.atime;
  });
  column([&](File& file, auto&) { coder.relative(file.arrived_seconds, file.ctime.seconds); });
}

bool is_plain_file(const LeafFile& file) {
  return is_name(file.name) && file.name.size() <= kMaxNameBytes && S_ISREG(file.mode) &&
         file.ino >= kFirstId && file.cookie >= kFirstId && file.size <= kMaxContentBytes &&
         Extent{.content = file.content}.sealed();
}

Failure malformed_leaf() { return fail(kDamaged, "a leaf is malformed"); }

}  // namespace

Result<std::string> encode_leaf(std::span<const LeafFile> files) {
  DifferenceWriter columns;
  columns.plain(files.size());
  std::string_view before;
  for (const LeafFile& file : files) {
    const auto shared =
        static_cast<size_t>(std::ranges::mismatch(file.name, before).in2 - before.begin());
    columns.plain(shared);
    columns.plain(file.name.size() - shared);
    columns.bytes.append(file.name, shared);
    before = file.name;
  }
  code_numbers(columns, files);
  std::string bytes = TRY(compress(columns.bytes, kLeafLevel));
  if (std::ranges::count(files, 0U, &LeafFile::hash) == std::ssize(files)) return bytes;
  for (const LeafFile& file : files) put_fixed(bytes, file.hash, kHashBytes);
  return bytes;
}

Result<LeafFiles> decode_leaf(std::string_view bytes, LeafFiles files) {
  const size_t frame_bytes = frame_size(bytes);
  const std::string plain = TRY(decompress(bytes.substr(0, frame_bytes), kMaxLeafFiles * kKiB));
  Decoder names(plain);
  Decoder hashes(bytes.substr(frame_bytes));
  const uint64_t count = names.varint();
  if (count == 0 || count > kMaxLeafFiles) return malformed_leaf();
  files.resize(count);
  std::string_view before;
  for (LeafFile& file : files) {
    const uint64_t shared = names.varint();
    const std::string_view rest = names.bytes(names.varint());
    if (shared > before.size()) return malformed_leaf();
    file.name.resize(shared + rest.size());
    before.copy(file.name.data(), shared);
    rest.copy(file.name.data() + shared, rest.size());
    before = file.name;
    file.hash = frame_bytes == bytes.size() ? 0 : hashes.fixed(kHashBytes);
  }
  DifferenceReader numbers(names.rest());
  code_numbers(numbers, std::span(files));
  const bool rising =
      std::ranges::adjacent_find(files, std::greater_equal(), &LeafFile::cookie) == files.end();
  if (!numbers.finish() || !hashes.finished() || !rising ||
      !std::ranges::all_of(files, is_plain_file))
    return malformed_leaf();
  return files;
}

Result<std::string> encode_leaf_and_check(std::span<const LeafFile> files) {
  std::string bytes = TRY(encode_leaf(files));
  if (!std::ranges::equal(TRY(decode_leaf(bytes)), files))
    return fail(EIO, "a leaf does not read back as it was written");
  return bytes;
}

void LeafStamp::apply(std::span<LeafFile> files, Cookie first) const {
  for (LeafFile& file : files) {
    file.ino = file.cookie = first++;
    file.content += content_shift;
    file.named = file.changed = commit;
    file.ctime = time;
    file.arrived_seconds = time.seconds;
  }
}

uint64_t LeafRecord::count(Fate wanted) const {
  if (fates.empty()) return wanted == kLive ? files : 0;
  return std::ranges::count(fates, wanted);
}

}  // namespace packfs
