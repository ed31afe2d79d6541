#include "packer/transfer/analyze.h"

#include <fcntl.h>

#include <algorithm>
#include <random>

#include "base/compression.h"

namespace packfs {
namespace {

constexpr uint64_t kNameNodeObjectBytes = 150;
constexpr size_t kListed = 10;

// Measured: what index and timeline take for a name as rows, besides its letters, and for each.
uint64_t bytes_as_rows(std::string_view name) { return 85 + 3 * name.size(); }

// The same for a file in a leaf, which stores only the letters that the name before lacks.
uint64_t bytes_in_leaf(std::string_view name, std::string_view name_before) {
  const auto fresh = name.end() - std::ranges::mismatch(name, name_before).in1;
  return 23 + 2 * static_cast<uint64_t>(fresh) / 3;
}

// Picks stretches evenly from the tar stream that an import would write, without reading the rest.
class Sample {
 public:
  void add(const Item& item, uint64_t size) {
    const uint64_t length = kTarBlockBytes + size + tar_padding(size);
    for (uint64_t at = 0; at < length;) {
      if (stream_bytes_ % kStretchBytes == 0) choose();
      const uint64_t taken = std::min(length - at, kStretchBytes - stream_bytes_ % kStretchBytes);
      if (filling_ != nullptr) {
        filling_->push_back({{item.path, item.mode, item.uid, item.gid, item.mtime.seconds, size,
                              item.device, item.target},
                             at,
                             at + taken});
      }
      at += taken;
      stream_bytes_ += taken;
    }
  }

  Status estimate(const std::string& directory, const Progress& progress,
                  Analysis& analysis) const {
    const Settings settings;
    std::array<uint64_t, 2> packed{};
    for (const Stretch& stretch : stretches_) {
      std::string plain;
      for (const Member& member : stretch) plain += read(directory, member);
      for (const bool archive : {false, true}) {
        const Compression how = compression_for(settings, archive);
        for (uint64_t at = 0; at < plain.size(); at += how.frame_bytes) {
          packed[archive] += TRY(compress(plain.substr(at, how.frame_bytes), how.level)).size();
        }
      }
      TRY(progress("sampling", analysis.sampled_bytes += plain.size(),
                   stretches_.size() * kStretchBytes));
    }
    const double scale = static_cast<double>(stream_bytes_) /
                         static_cast<double>(std::max<uint64_t>(1, analysis.sampled_bytes));
    const auto scaled = [&](uint64_t bytes) {
      return static_cast<uint64_t>(scale * static_cast<double>(bytes));
    };
    analysis.stored_bytes += scaled(packed[0]);
    analysis.archived_bytes += scaled(packed[1]);
    analysis.containers = (scaled(packed[0]) + settings.block_bytes - 1) / settings.block_bytes;
    return {};
  }

 private:
  static constexpr uint64_t kStretchBytes = 512 * kKiB;
  static constexpr size_t kStretches = 160;

  struct Member {
    TarHeader header;
    uint64_t from, until;  // in its header and bytes
  };
  using Stretch = std::vector<Member>;

  // Reservoir sampling.
  void choose() {
    const uint64_t slot = random_() % (stream_bytes_ / kStretchBytes + 1);
    filling_ = nullptr;
    if (stretches_.size() < kStretches) {
      filling_ = &stretches_.emplace_back();
    } else if (slot < kStretches) {
      filling_ = &(stretches_[slot] = {});
    }
  }

  // A file that cannot be read is left out of the sample.
  static std::string read(const std::string& directory, const Member& member) {
    std::string bytes = member.from < kTarBlockBytes ? encode_tar_header(member.header) : "";
    if (member.until <= kTarBlockBytes) return bytes;
    const uint64_t from = std::max(member.from, kTarBlockBytes);
    std::string body(member.until - from, '\0');
    const Descriptor file(open(join_path(directory, member.header.path).c_str(),
                               O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    const auto offset = static_cast<off_t>(from - kTarBlockBytes);
    return pread(file.get(), body.data(), body.size(), offset) < 0 ? "" : bytes + body;
  }

  std::deque<Stretch> stretches_;
  Stretch* filling_ = nullptr;
  uint64_t stream_bytes_ = 0;
  std::mt19937_64 random_;
};

class Analyzer {
 public:
  explicit Analyzer(uint64_t small_bytes) : small_bytes_(small_bytes) {}

  void add(const Item& item, const struct stat& status) {
    const uint64_t size = item.link_to ? 0 : item.size;
    const uint64_t on_disk = item.link_to ? 0 : static_cast<uint64_t>(status.st_blocks) * 512;
    analysis.disk_bytes += on_disk;
    analysis.wasted_bytes += on_disk - std::min(on_disk, size);
    const uint64_t blocks = (size + settings_.block_bytes - 1) / settings_.block_bytes;
    analysis.namenode_bytes += kNameNodeObjectBytes * (1 + blocks);
    count_records(item, status);
    if (S_ISDIR(item.mode)) {
      ++analysis.directories;
      return;
    }
    // Holes are not stored. Some filesystems keep small files in no block, or compress.
    if (!item.link_to) sample.add(item, size > kMiB ? std::min(size, on_disk) : size);
    if (!S_ISREG(item.mode) || item.link_to) {
      ++analysis.others;
      return;
    }

    const std::string_view directory = directory_of(item.path);
    if (directory != folder_.path) enter(directory);
    size_t bucket = 0;
    while (size > Analysis::bucket_limit(bucket)) ++bucket;
    count(analysis.all, size);
    count(analysis.histogram[bucket], size);
    if (size < small_bytes_) {
      count(analysis.small, size);
      count(folder_.small, size);
    }
    if (table_ != nullptr) table_->bytes += size;
  }

  void finish() {
    enter("");
    end_plain_files();
    analysis.archived_bytes = analysis.stored_bytes;
    for (const auto& [path, table] : tables_) {
      if (table.partitions > 1 && table.bytes / table.partitions < settings_.block_bytes) {
        analysis.too_fine.push_back(table);
      }
    }
    std::ranges::stable_sort(analysis.too_fine, std::greater(), &Analysis::Table::partitions);
    analysis.too_fine.resize(std::min(kListed, analysis.too_fine.size()));
  }

  Analysis analysis;
  Sample sample;

 private:
  static void count(Analysis::Tally& tally, uint64_t bytes) {
    ++tally.files;
    tally.bytes += bytes;
  }

  void count_records(const Item& item, const struct stat& status) {
    const std::string_view name = base_name(item.path);
    if (!S_ISREG(item.mode) || status.st_nlink > 1 || !item.xattrs.empty() || item.size == 0 ||
        item.size > kMaxContentBytes) {
      analysis.stored_bytes += bytes_as_rows(name);
      return;
    }
    if (directory_of(item.path) != directory_of(plain_.last_path)) end_plain_files();
    ++plain_.files;
    plain_.as_rows += bytes_as_rows(name);
    plain_.in_leaves += bytes_in_leaf(name, base_name(plain_.last_path));
    plain_.last_path = item.path;
  }

  void end_plain_files() {
    constexpr uint64_t kLeafBytes = 250;  // its records, and the part that does not compress
    const uint64_t leaves = (plain_.files + settings_.leaf_files - 1) / settings_.leaf_files;
    analysis.stored_bytes += plain_.files < settings_.fewest_leaf_files()
                                 ? plain_.as_rows
                                 : plain_.in_leaves + leaves * kLeafBytes;
    plain_ = {};
  }

  void enter(std::string_view directory) {
    auto& worst = analysis.worst_folders;
    if (folder_.small.files > 0) worst.push_back(folder_);
    std::ranges::stable_sort(worst, std::greater(), [](auto& each) { return each.small.files; });
    worst.resize(std::min(kListed, worst.size()));
    folder_ = {std::string(directory)};

    const std::string_view partition = Partitions(settings_).of(directory);
    if (partition == partition_) return;
    partition_ = partition;
    table_ = nullptr;
    if (partition.empty()) return;
    const std::string path(directory_of(partition.substr(0, partition.find('='))));
    table_ = &tables_.try_emplace(path, Analysis::Table{path}).first->second;
    ++table_->partitions;
  }

  // Neighbours in a directory that a leaf could hold, and what they would take either way.
  struct PlainFiles {
    uint64_t files = 0;
    uint64_t as_rows = 0;
    uint64_t in_leaves = 0;
    std::string last_path;
  };

  const uint64_t small_bytes_;
  const Settings settings_;
  PlainFiles plain_;
  Analysis::Folder folder_;
  std::string partition_;
  std::map<std::string, Analysis::Table> tables_;
  Analysis::Table* table_ = nullptr;
};

}  // namespace

uint64_t Analysis::bucket_limit(size_t bucket) {
  if (bucket == 0) return 0;
  return bucket + 1 == kBuckets ? UINT64_MAX : kKiB << 2 * (bucket - 1);
}

Result<Analysis> analyze(const std::string& directory, WalkOptions options, uint64_t small_bytes,
                         const Progress& progress, const Complaint& complain) {
  options.names_only = true;
  const auto source = TRY(DirectorySource::open(directory, std::move(options)));
  Analyzer analyzer(small_bytes);
  while (const auto item = TRY(source->next())) {
    if (item->problem.empty()) {
      analyzer.add(*item, source->status());
    } else {
      ++analyzer.analysis.unreadable;
      TRY(complain(item->path, item->problem));
    }
    TRY(progress("looking", analyzer.analysis.all.bytes, 0));
  }
  analyzer.finish();
  TRY(analyzer.sample.estimate(directory, progress, analyzer.analysis));
  return analyzer.analysis;
}

}  // namespace packfs
