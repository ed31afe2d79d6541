#include "packer/transfer/analyze.h"

#include <fcntl.h>

#include <algorithm>

#include "packer/transfer/sample.h"

namespace packfs {
namespace {

constexpr uint64_t kNameNodeObjectBytes = 150;
constexpr size_t kListed = 10;
constexpr size_t kStretches = 160;
constexpr size_t kStretchesOfRemoteFiles = 16;  // each of which may take a thousand requests

// Measured: what index and timeline take for a name as rows, besides its letters, and for each.
uint64_t bytes_as_rows(std::string_view name) { return 85 + 3 * name.size(); }

// The same for a file in a leaf, which stores only the letters that the name before lacks.
uint64_t bytes_in_leaf(std::string_view name, std::string_view name_before) {
  const auto fresh = name.end() - std::ranges::mismatch(name, name_before).in1;
  return 23 + 2 * static_cast<uint64_t>(fresh) / 3;
}

// What an item takes where it lies.
struct Footprint {
  uint64_t disk_bytes = 0;
  std::optional<uint64_t> blocks;  // on HDFS
  bool has_more_names = false;
};

class Analyzer {
 public:
  Analyzer(uint64_t small_bytes, size_t stretches) : sample(stretches), small_bytes_(small_bytes) {}

  // `add_item` adds one that has no problem. Its failure makes that unreadable.
  Result<Analysis> run(Source& source, const std::function<Status(Item&)>& add_item,
                       const Progress& progress, const Complaint& complain) {
    while (auto item = TRY(source.next())) {
      const Status added =
          item->problem.empty() ? add_item(*item) : fail(EINVAL, "{}", item->problem);
      if (added.failed_with(ECANCELED)) return fail(added.error());
      if (!added) {
        ++analysis_.unreadable;
        TRY(complain(item->path, added.error().message));
      }
      TRY(progress("looking", analysis_.all.bytes, 0));
    }
    finish();
    TRY(sample.estimate(progress, analysis_));
    add_parity(analysis_.stored_bytes);
    add_parity(analysis_.archived_bytes);
    // Each container comes with about one leaf object, and the rest hardly grows.
    constexpr uint64_t kOtherObjects = 8, kFolders = 6;
    analysis_.store_objects = 2 * analysis_.containers + kOtherObjects;
    analysis_.store_namenode_bytes =
        kNameNodeObjectBytes * (2 * analysis_.store_objects + kFolders);
    return analysis_;
  }

  void add(const Item& item, const Footprint& footprint) {
    const uint64_t size = item.link_to ? 0 : item.size;
    analysis_.disk_bytes += footprint.disk_bytes;
    analysis_.wasted_bytes += footprint.disk_bytes - std::min(footprint.disk_bytes, size);
    const uint64_t blocks =
        footprint.blocks.value_or((size + settings_.block_bytes - 1) / settings_.block_bytes);
    analysis_.namenode_bytes += kNameNodeObjectBytes * (1 + blocks);
    count_records(item, footprint.has_more_names);
    if (S_ISDIR(item.mode)) {
      ++analysis_.directories;
      return;
    }
    if (!S_ISREG(item.mode) || item.link_to) {
      ++analysis_.others;
      return;
    }

    const std::string_view directory = directory_of(item.path);
    if (folders_.empty() || directory != folders_.back().path) enter(directory);
    size_t bucket = 0;
    while (size > Analysis::bucket_limit(bucket)) ++bucket;
    count(analysis_.all, size);
    count(analysis_.histogram[bucket], size);
    if (size < small_bytes_) {
      count(analysis_.small, size);
      count(folders_.back().small, size);
    }
    if (table_ != nullptr) table_->bytes += size;
  }

  Sample sample;

 private:
  void add_parity(uint64_t& bytes) const {
    // Even a small container, leaf object and commit get two sectors each.
    bytes += bytes * settings_.parity_percent / 100 + std::min(bytes, 24 * kKiB);
  }

  void finish() {
    while (!folders_.empty()) leave();
    end_plain_files();
    analysis_.archived_bytes = analysis_.stored_bytes;
    for (const auto& [path, table] : tables_) {
      if (table.partitions > 1 && table.bytes / table.partitions < settings_.block_bytes) {
        analysis_.too_fine.push_back(table);
      }
    }
    std::ranges::stable_sort(analysis_.too_fine, std::greater(), &Analysis::Table::partitions);
    analysis_.too_fine.resize(std::min(kListed, analysis_.too_fine.size()));
  }

  static void count(Analysis::Tally& tally, uint64_t bytes) {
    ++tally.files;
    tally.bytes += bytes;
  }

  void count_records(const Item& item, bool has_more_names) {
    const std::string_view name = base_name(item.path);
    if (!S_ISREG(item.mode) || has_more_names || !item.xattrs.empty() || item.size == 0 ||
        item.size > kMaxContentBytes) {
      analysis_.stored_bytes += bytes_as_rows(name);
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
    analysis_.stored_bytes += plain_.files < settings_.fewest_leaf_files()
                                  ? plain_.as_rows
                                  : plain_.in_leaves + leaves * kLeafBytes;
    plain_ = {};
  }

  void leave() {
    auto& worst = analysis_.worst_folders;
    if (folders_.back().small.files > 0) worst.push_back(folders_.back());
    std::ranges::stable_sort(worst, std::greater(), [](auto& each) { return each.small.files; });
    worst.resize(std::min(kListed, worst.size()));
    folders_.pop_back();
  }

  // A folder's files may go on after what lies below it.
  void enter(std::string_view directory) {
    while (!folders_.empty() && !is_within(directory, folders_.back().path)) leave();
    if (folders_.empty() || directory != folders_.back().path)
      folders_.push_back({std::string(directory)});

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
  Analysis analysis_;
  PlainFiles plain_;
  std::vector<Analysis::Folder> folders_;  // that hold the current file
  std::string partition_;
  std::map<std::string, Analysis::Table> tables_;
  Analysis::Table* table_ = nullptr;
};

Sample::Reader local_reader(std::string path) {
  return [path = std::move(path)](uint64_t offset, size_t count) -> Sample::Reading {
    return [&path, offset, count]() -> Result<std::string> {
      std::string bytes(count, '\0');
      const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
      if (pread(file.get(), bytes.data(), count, static_cast<off_t>(offset)) < 0)
        return fail(errno);
      return bytes;
    };
  };
}

Sample::Reader remote_reader(Fetcher& fetcher, const RemoteEntry& file) {
  return [&fetcher, file](uint64_t offset, size_t count) -> Sample::Reading {
    const auto task = std::make_shared<Task<std::string>>(fetcher.read(file, offset, count));
    return [&fetcher, task] { return fetcher.take(std::move(*task)); };
  };
}

}  // namespace

uint64_t Analysis::bucket_limit(size_t bucket) {
  if (bucket == 0) return 0;
  return bucket + 1 == kBuckets ? UINT64_MAX : kKiB << 2 * (bucket - 1);
}

Result<Analysis> analyze(const std::string& directory, WalkOptions options, uint64_t small_bytes,
                         const Progress& progress, const Complaint& complain) {
  options.names_only = true;
  const auto source = TRY(DirectorySource::open(directory, std::move(options)));
  Analyzer analyzer(small_bytes, kStretches);
  const auto add = [&](const Item& item) -> Status {
    const struct stat& status = source->status();
    const uint64_t on_disk = item.link_to ? 0 : static_cast<uint64_t>(status.st_blocks) * 512;
    analyzer.add(item, {.disk_bytes = on_disk, .has_more_names = status.st_nlink > 1});
    if (S_ISDIR(item.mode) || item.link_to) return {};
    // Holes are not stored. Some filesystems keep small files in no block, or compress.
    analyzer.sample.add(item, item.size > kMiB ? std::min(item.size, on_disk) : item.size,
                        local_reader(join_path(directory, item.path)));
    return {};
  };
  return analyzer.run(*source, add, progress, complain);
}

Result<Analysis> analyze_remote(RemoteSource& source, Fetcher& fetcher, uint64_t small_bytes,
                                const Progress& progress, const Complaint& complain) {
  Analyzer analyzer(small_bytes, kStretchesOfRemoteFiles);
  const auto add = [&](const Item& item) -> Status {
    const RemoteEntry& entry = source.entry();
    analyzer.add(item, {.blocks = entry.rights ? std::optional(entry.blocks) : std::nullopt});
    if (S_ISREG(item.mode)) analyzer.sample.add(item, item.size, remote_reader(fetcher, entry));
    return {};
  };
  return analyzer.run(source, add, progress, complain);
}

Result<Analysis> analyze_archive(Source& source, uint64_t small_bytes, const Progress& progress,
                                 const Complaint& complain) {
  Analyzer analyzer(small_bytes, kStretches);
  const auto add = [&](Item& item) -> Status {
    if (!S_ISDIR(item.mode) && !item.link_to)
      item.size = TRY(analyzer.sample.add(item, source, progress));
    analyzer.add(item, {});
    return {};
  };
  return analyzer.run(source, add, progress, complain);
}

}  // namespace packfs
