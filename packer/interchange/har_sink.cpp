// Writes a Hadoop archive of version 3.

#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "packer/interchange/accounts.h"
#include "packer/interchange/sink.h"

namespace packfs {
namespace {

constexpr uint64_t kPartBytes = 2 * kGiB;
constexpr size_t kLinesPerRange = 1000;
constexpr const char* kUnsortedName = "_index.unsorted";

// As HTML forms are encoded.
std::string encode_field(std::string_view text) {
  std::string field;
  for (const char each : text) {
    const auto byte = static_cast<uint8_t>(each);
    if (std::isalnum(byte) != 0 || std::string_view(".-*_").find(each) != std::string_view::npos) {
      field += each;
    } else {
      field += each == ' ' ? "+" : fmt::format("%{:02X}", byte);
    }
  }
  return field;
}

// Java's hash of a string, which is over UTF-16, without the sign.
uint32_t hash_of(std::string_view utf8) {
  uint32_t hash = 0;
  while (!utf8.empty()) {
    const size_t length = utf8_length(utf8);
    uint32_t point = static_cast<uint8_t>(utf8[0]) & (length == 1 ? 0x7f : 0x7f >> length);
    for (size_t i = 1; i < length; ++i) point = point << 6 | (static_cast<uint8_t>(utf8[i]) & 0x3f);
    if (point >= 0x10000) {
      hash = 31 * hash + 0xd800 + ((point - 0x10000) >> 10);
      point = 0xdc00 + (point & 0x3ff);
    }
    hash = 31 * hash + point;
    utf8.remove_prefix(length);
  }
  return hash & INT32_MAX;
}

class HarSink final : public Sink {
 public:
  HarSink(Destination& folder, Output part, Output unsorted, Losses& losses)
      : folder_(folder), losses_(losses), part_(std::move(part)), unsorted_(std::move(unsorted)) {}

  Status add(const Item& item, const Body& body) override {
    if (!losses_.flatten(item, body)) return {};
    const std::string_view name = base_name(item.path);
    if (!is_utf8(name)) return fail(kLeftOut, "a HAR cannot hold a name that is not UTF-8");
    if (name.find(':') != std::string_view::npos) {
      return fail(kLeftOut, "Hadoop cannot read a name with ':'");
    }
    if (item.mtime.nanos % 1000000 != 0) losses_.add("times finer than a millisecond", item.path);
    const std::string path = "/" + item.path;
    if (!item.path.empty()) {
      const size_t parent_bytes = std::max<size_t>(1, path.size() - name.size() - 1);
      while (open_.back().path.size() > parent_bytes) TRY(close_folder());
      open_.back().fields += encode_field(name) + " ";
    }
    if (S_ISDIR(item.mode)) {
      open_.push_back({path, fmt::format("dir {} 0 0 ", properties(item))});
      return {};
    }
    if (part_.size() > 0 && part_.size() + item.size > kPartBytes) {
      TRY(part_.flush());
      part_ = TRY(folder_.add_file(fmt::format("part-{}", ++part_number_)));
    }
    TRY(add_line(path, fmt::format("file part-{} {} {} {} ", part_number_, part_.size(), item.size,
                                   properties(item))));
    return body.copy({0, item.size}, [&](std::string_view bytes) { return part_.write(bytes); });
  }

  Status finish(bool /*whole*/) override {
    while (!open_.empty()) TRY(close_folder());
    TRY(part_.flush());
    TRY(unsorted_.flush());
    TRY(write_indexes());
    return folder_.publish();
  }

 private:
  struct Folder {
    std::string path, fields;
  };
  // The lines themselves wait in a file until they can be sorted.
  struct Line {
    uint32_t hash, length;
    uint64_t offset;
  };

  std::string properties(const Item& item) {
    constexpr int64_t kMostSeconds = INT64_MAX / 1000 - 1;
    const int64_t millis = std::clamp(item.mtime.seconds, -kMostSeconds, kMostSeconds) * 1000 +
                           item.mtime.nanos / 1000000;
    return encode_field(fmt::format("{} {} {} {}", millis, item.mode & ALLPERMS,
                                    encode_field(accounts_.user_name(item.uid)),
                                    encode_field(accounts_.group_name(item.gid))));
  }

  Status close_folder() {
    TRY(add_line(open_.back().path, open_.back().fields));
    open_.pop_back();
    return {};
  }

  Status add_line(const std::string& path, const std::string& fields) {
    const std::string line = fmt::format("{} {}\n", encode_field(path), fields);
    if (line.size() > INT32_MAX) return fail(EFBIG, "{} is too full for a HAR", printable(path));
    lines_.push_back({hash_of(path), static_cast<uint32_t>(line.size()), unsorted_.size()});
    return unsorted_.write(line);
  }

  Status write_indexes() {
    std::ranges::sort(lines_, {}, &Line::hash);
    Output index = TRY(folder_.add_file("_index"));
    Output master = TRY(folder_.add_file("_masterindex"));
    TRY(master.write("3 \n"));
    uint32_t low = 0;
    uint64_t begin = 0;
    for (size_t done = 0; const Line& line : lines_) {
      TRY(index.write(TRY(unsorted_.read_back(line.offset, line.length))));
      if (++done % kLinesPerRange != 0 && done != lines_.size()) continue;
      TRY(master.write(fmt::format("{} {} {} {} \n", low, line.hash, begin, index.size())));
      low = line.hash;
      begin = index.size();
    }
    TRY(index.flush());
    return master.flush();
  }

  Destination& folder_;
  Losses& losses_;
  Output part_;
  uint64_t part_number_ = 0;
  Output unsorted_;
  std::deque<Line> lines_;
  std::vector<Folder> open_;  // from the top to the current one
  Accounts accounts_;
};

}  // namespace

Result<std::unique_ptr<Sink>> har_sink(Destination& folder, Losses& losses) {
  Output unsorted = TRY(folder.add_file(kUnsortedName));
  if (::unlinkat(folder.descriptor(), kUnsortedName, 0) != 0) {
    return fail_errno("write in", printable(folder.path()));
  }
  Output part = TRY(folder.add_file("part-0"));
  return std::make_unique<HarSink>(folder, std::move(part), std::move(unsorted), losses);
}

}  // namespace packfs
