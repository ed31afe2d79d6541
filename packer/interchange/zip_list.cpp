#include "packer/interchange/zip_list.h"

#include <algorithm>

#include "base/coding.h"
#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kEndBytes = 22, kLocatorBytes = 20, kEnd64Bytes = 56, kEntryBytes = 46;
// The longest comment, and as much again of padding or a signature.
constexpr uint64_t kSearchedBytes = 128 * kKiB;

// What the records at the end of a zip say of its list.
struct ZipEnd {
  uint64_t at = 0;  // of the first of those records, which is where the list ends
  uint64_t disk = 0, count = 0, list_bytes = 0;
  uint64_t list_offset = 0;  // not counting what was put in front of the zip

  uint64_t list_at() const { return at - list_bytes; }
  uint64_t prefix_bytes() const { return list_at() - list_offset; }
};

// `tail` is the file from `tail_at` on, and has the signature of the last record at `at`.
ZipEnd parse_zip_end(std::string_view tail, uint64_t tail_at, size_t at) {
  const size_t before = kEnd64Bytes + kLocatorBytes;
  const bool is_zip64 = at >= before && tail.substr(at - kLocatorBytes).starts_with("PK\6\7") &&
                        tail.substr(at - before).starts_with("PK\6\6");
  if (is_zip64) at -= before;
  Decoder in(tail.substr(at + (is_zip64 ? 16 : 4)));
  ZipEnd end{.at = tail_at + at, .disk = in.fixed(is_zip64 ? 4 : 2)};
  in.bytes(is_zip64 ? 12 : 4);
  end.count = in.fixed(is_zip64 ? 8 : 2);
  end.list_bytes = in.fixed(is_zip64 ? 8 : 4);
  end.list_offset = in.fixed(is_zip64 ? 8 : 4);
  return end;
}

// A comment, or a zip that is stored in this one, may hold the same signature.
Result<std::optional<ZipEnd>> find_zip_end(const FileRange& file, Meter& meter) {
  const std::string start = TRY(file.read(0, std::min<uint64_t>(file.size, 4), meter));
  const uint64_t tail_at = file.size - std::min(file.size, kSearchedBytes);
  const std::string tail = TRY(file.read(tail_at, file.size - tail_at, meter));
  for (size_t at = tail.size(); at > 0 && (at = tail.rfind("PK\5\6", at - 1)) != tail.npos;) {
    if (tail.size() - at < kEndBytes) continue;
    const ZipEnd end = parse_zip_end(tail, tail_at, at);
    if (end.disk != 0 && end.disk < 1000 && at + kEndBytes == tail.size()) {
      return fail(ENOTSUP,
                  "it is one part of a split zip; join them with zip -s 0 LAST --out WHOLE");
    }
    if (end.list_bytes > end.at || end.list_offset > end.list_at()) continue;
    if (end.at == 0) return end;
    if (start == "PK\3\4" && end.prefix_bytes() > 0) continue;
    if (end.list_bytes > 0 && TRY(file.read(end.list_at(), 4, meter)) == "PK\1\2") return end;
  }
  return std::nullopt;
}

Failure bad_zip_list() { return fail(kDamaged, "it is damaged: its list of files is malformed"); }

Result<ZipEntry> take_zip_entry(Stream& list) {
  const std::string fixed = TRY(list.take_exactly(kEntryBytes));
  Decoder in(fixed);
  if (in.bytes(4) != "PK\1\2") return bad_zip_list();
  ZipEntry entry;
  const auto take = [&]<class T>(T& number) { number = static_cast<T>(in.fixed(sizeof(T))); };
  in.bytes(1);
  take(entry.system);
  in.bytes(2);
  take(entry.flags);
  take(entry.method);
  take(entry.dos_time);
  take(entry.crc);
  entry.stored_size = in.fixed(4);
  entry.size = in.fixed(4);
  const uint64_t name_bytes = in.fixed(2), extra_bytes = in.fixed(2), comment_bytes = in.fixed(2);
  in.bytes(4);
  take(entry.attributes);
  entry.from = in.fixed(4);
  entry.name = TRY(list.take_exactly(name_bytes));
  entry.extra = TRY(list.take_exactly(extra_bytes));
  TRY(list.skip(comment_bytes));

  if (const auto zip64 = find_zip_extra(entry.extra, 1)) {
    Decoder wide(*zip64);
    for (uint64_t* number : {&entry.size, &entry.stored_size, &entry.from}) {
      if (*number == UINT32_MAX) *number = wide.fixed(8);
    }
    if (!wide.ok()) return bad_zip_list();
  }
  return entry;
}

}  // namespace

Result<std::optional<std::vector<ZipEntry>>> read_zip_list(const FileRange& file, Meter& meter) {
  const auto end = TRY(find_zip_end(file, meter));
  if (!end) return std::nullopt;
  std::vector<ZipEntry> entries;
  FileStream list(file.descriptor, file.start + end->list_at(), meter, end->list_bytes);
  while (!TRY(list.at_end())) {
    ZipEntry& entry = entries.emplace_back(TRY(take_zip_entry(list)));
    entry.from = std::min(entry.from, end->list_offset) + end->prefix_bytes();
  }
  // Old programs let the count wrap round, or stick at its largest.
  const bool stuck = end->count == UINT16_MAX && entries.size() > UINT16_MAX;
  if ((entries.size() - end->count) % 0x10000 != 0 && !stuck) return bad_zip_list();
  std::ranges::stable_sort(entries, {}, &ZipEntry::from);
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].until = i + 1 < entries.size() ? entries[i + 1].from : end->list_at();
  }
  return entries;
}

std::optional<std::string_view> find_zip_extra(std::string_view extra, uint16_t id) {
  for (Decoder in(extra); in.ok() && !in.rest().empty();) {
    const uint64_t found = in.fixed(2);
    const std::string_view contents = in.bytes(in.fixed(2));
    if (in.ok() && found == id) return contents;
  }
  return std::nullopt;
}

}  // namespace packfs
