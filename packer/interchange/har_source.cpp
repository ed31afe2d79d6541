// Reads a Hadoop archive: `_index` has a line for each item, which points into a `part-N` file.

#include <algorithm>

#include "base/text.h"
#include "packer/interchange/accounts.h"
#include "packer/interchange/archive_source.h"

namespace packfs {
namespace {

constexpr uint64_t kNewestVersion = 3;
// A directory's line goes on to name all its children, which have lines of their own.
constexpr size_t kKeptLineBytes = 256 * kKiB;
constexpr size_t kBatchBytes = 32 * kMiB;

// Nothing at the end.
Result<std::optional<std::string>> take_line(Stream& in) {
  if (TRY(in.at_end())) return std::nullopt;
  std::string line;
  while (true) {
    const size_t end = TRY(in.peek()).find('\n');
    line += TRY(in.take_some(end)).substr(0, kKeptLineBytes - line.size());
    if (end == std::string_view::npos) continue;
    TRY(in.skip(1));
    return line;
  }
}

// As HTML forms are encoded.
Result<std::string> decode_field(std::string_view field) {
  std::string spaced(field);
  std::ranges::replace(spaced, '+', ' ');
  if (auto text = unescape(spaced)) return std::move(*text);
  return fail(kDamaged);
}

class HarSource final : public ArchiveSource {
 public:
  HarSource(ArchiveFile file, std::unique_ptr<Meter> counter,
            const std::shared_ptr<StoredFile>& index, uint64_t version)
      : ArchiveSource(std::move(file), std::move(counter)),
        version_(version),
        index_(index, meter()) {}

 private:
  struct Member {
    Item item;
    std::string part;
    uint64_t offset = 0;
  };

  Result<std::optional<Item>> next_item() override {
    body_.reset();
    if (batch_.empty()) TRY(read_batch());
    if (batch_.empty()) return std::nullopt;
    Member member = std::move(batch_.back());
    batch_.pop_back();
    if (member.part.empty()) return std::move(member.item);
    if (const Status opened = open_body(member); !opened) {
      if (opened.failed_with(EIO) || opened.failed_with(ECANCELED)) return fail(opened.error());
      return problem_item(member.item.path, opened.error().message);
    }
    return std::move(member.item);
  }

  Result<Piece> next_piece() override {
    if (!body_) return Piece{};
    const Piece piece{body_->taken(), TRY(body_->take_some(body_bytes_ - body_->taken()))};
    TRY(meter().count_given(piece.bytes.size()));
    return piece;
  }

  // The index is in the order of a hash. That of the parts reads faster and packs better.
  Status read_batch() {
    for (size_t bytes = 0; bytes < kBatchBytes;) {
      const auto line = TRY(take_line(index_));
      if (!line) break;
      ++lines_;
      bytes += sizeof(Member) + line->size();
      auto member = parse(*line);
      if (!member) {
        member = Member{problem_item("_index", fmt::format("line {} is malformed", lines_))};
      }
      batch_.push_back(std::move(*member));
    }
    std::ranges::stable_sort(batch_, {}, [](const Member& member) {
      return std::tie(member.part, member.offset, member.item.path);
    });
    std::ranges::reverse(batch_);
    part_name_.clear();
    return {};
  }

  Result<Member> parse(std::string_view line) {
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 5 || (fields[1] != "file" && fields[1] != "dir")) return fail(kDamaged);
    const bool is_file = fields[1] == "file";
    if (is_file && line.size() == kKeptLineBytes) return fail(kDamaged);
    const std::string name = version_ == 1 ? std::string(fields[0]) : TRY(decode_field(fields[0]));
    Member member{item_named(name, is_file ? S_IFREG : S_IFDIR)};
    if (!member.item.problem.empty()) return member;
    if (is_file) {
      member.part = fields[2];
      member.offset = TRY(parse_number(fields[3]));
      member.item.size = TRY(parse_number(fields[4]));
    }
    const size_t properties = is_file ? 5 : 2;
    if (version_ >= 3 && properties < fields.size()) {
      TRY(apply_properties(TRY(decode_field(fields[properties])), member.item));
    }
    return member;
  }

  Status apply_properties(const std::string& text, Item& item) {
    const std::vector<std::string_view> properties = split(text, ' ');
    if (properties.size() < 2) return {};
    const bool negative = properties[0].starts_with('-');
    const uint64_t millis = TRY(parse_number(properties[0].substr(negative ? 1 : 0)));
    Time time{static_cast<int64_t>(millis / 1000), static_cast<uint32_t>(millis % 1000 * 1000000)};
    if (negative && time.nanos > 0) time = {time.seconds + 1, 1000000000 - time.nanos};
    if (negative) time.seconds = -time.seconds;
    item.atime = item.mtime = time;
    item.mode = (item.mode & S_IFMT) | (TRY(parse_number(properties[1])) & ALLPERMS);
    if (properties.size() < 4) return {};
    item.uid = accounts_.user(TRY(decode_field(properties[2]))).value_or(item.uid);
    item.gid = accounts_.group(TRY(decode_field(properties[3]))).value_or(item.gid);
    return {};
  }

  Status open_body(const Member& member) {
    if (member.part != part_name_) {
      if (member.part.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
        return fail(kDamaged, "its part, {}, is outside the archive", printable(member.part));
      }
      part_name_.clear();
      part_ = TRY(folder().open(member.part));
      part_name_ = member.part;
      part_->expect(ranges_from(member));
    }
    if (!fits_in_part(member)) {
      return fail(kDamaged, "{} is truncated: it ends before this file does",
                  printable(member.part));
    }
    body_bytes_ = member.item.size;
    body_.emplace(part_, ByteRange{member.offset, body_bytes_}, meter());
    return {};
  }

  bool fits_in_part(const Member& member) const {
    return member.offset <= part_->size() && member.item.size <= part_->size() - member.offset;
  }

  // Of this member, and of those in the batch that follow it in its part.
  std::vector<ByteRange> ranges_from(const Member& first) const {
    std::vector<ByteRange> ranges;
    const auto add = [&](const Member& member) {
      if (fits_in_part(member)) ranges.push_back({member.offset, member.item.size});
    };
    add(first);
    for (auto next = batch_.rbegin(); next != batch_.rend() && next->part == first.part; ++next)
      add(*next);
    return ranges;
  }

  const uint64_t version_;
  StoredStream index_;
  uint64_t lines_ = 0;
  std::vector<Member> batch_;  // the next is last
  Accounts accounts_;

  std::string part_name_;
  std::shared_ptr<StoredFile> part_;
  std::optional<StoredStream> body_;
  uint64_t body_bytes_ = 0;
};

// Where the ranges of `_masterindex` say that `_index` ends.
Result<uint64_t> index_end(Stream& master) {
  uint64_t end = 0;
  while (const auto line = TRY(take_line(master))) {
    const std::vector<std::string_view> fields = split(*line, ' ');
    const auto number = parse_number(fields.size() == 4 ? fields[3] : "");
    if (!number) return fail(kDamaged, "its _masterindex is malformed");
    end = std::max(end, *number);
  }
  return end;
}

uint64_t bytes_in_parts(StoredFolder& folder) {
  uint64_t bytes = 0;
  for (size_t number = 0; const auto part = folder.open(fmt::format("part-{}", number)); ++number)
    bytes += (*part)->size();
  return bytes;
}

}  // namespace

OpenedSource open_har(ArchiveFile& folder) {
  const auto master_file = folder.folder->open("_masterindex");
  const auto index = folder.folder->open("_index");
  // These say nothing about what the folder is.
  for (const auto* opened : {&master_file, &index}) {
    if (opened->failed_with(EIO) || opened->failed_with(ECANCELED)) return fail(opened->error());
  }
  // A HAR that has lost one of the two must not be taken for an ordinary folder.
  const bool named_so = folder.name.ends_with(".har") || folder.name.ends_with(".har/");
  if (!(master_file && index) && !(named_so && (master_file || index))) return nullptr;
  if (!master_file) return fail(master_file.error());
  if (!index) return fail(index.error());

  Meter uncounted(folder.options, 0);
  StoredStream master(*master_file, uncounted);
  const auto version = parse_number(trim(TRY(take_line(master)).value_or("")));
  if (!version) return fail(kDamaged, "its _masterindex is malformed");
  if (*version == 0 || *version > kNewestVersion) {
    return fail(ENOTSUP, "it is a HAR of version {}, and only 1 to 3 are known", *version);
  }
  const uint64_t index_bytes = (*index)->size();
  if (index_bytes == 0 || index_bytes < TRY(index_end(master))) {
    return fail(kDamaged, "its _index is truncated");
  }
  auto meter =
      std::make_unique<Meter>(folder.options, index_bytes + bytes_in_parts(*folder.folder));
  return std::make_unique<HarSource>(std::move(folder), std::move(meter), *index, *version);
}

}  // namespace packfs
