#include "packer/reading/scan_plan.h"

#include <numeric>
#include <unordered_map>

namespace packfs {
namespace {

using Runs = std::vector<FileRun>;

// What is read together stays about this small, even if a thousand files have the same bytes.
constexpr uint64_t kMostRunWeight = 4 * kMiB;

// Cuts the chosen files into runs, in the order of the tree.
class RunFinder {
 public:
  RunFinder(const FixedTree& tree, ScannedContainers& containers, ScanPlan& plan)
      : tree_(tree), containers_(containers), plan_(plan) {}

  void add(std::string_view path, const Listed& file) {
    FileRun next = place_of(file);
    FileRun* last = plan_.runs.empty() ? nullptr : &plan_.runs.back();
    const bool continues = last != nullptr &&
                           plan_.directories[last->directory].ino == file.link.parent &&
                           last->weight < (last->container == 0 ? 64 * kKiB : kMostRunWeight) &&
                           (file.inode.size == 0 || std::tie(last->container, last->first_frame) ==
                                                        std::tie(next.container, next.first_frame));
    if (!continues) {
      const auto [known, is_new] = numbers_.try_emplace(file.link.parent, numbers_.size());
      if (is_new) plan_.directories.push_back({file.link.parent, std::string(directory_of(path))});
      next.directory = known->second;
      next.after = file.link.cookie - 1;
      last = &plan_.runs.emplace_back(next);
    }
    ++last->files;
    last->weight += file.inode.size + kFileWeight;
    last->last_frame = std::max(last->last_frame, next.last_frame);
  }

 private:
  static constexpr uint64_t kFileWeight = 128;

  FileRun place_of(const Listed& file) {
    const auto content = tree_.lister().whole_content(file);
    if (!content || content->size == 0) return {};
    const uint64_t end = content->offset + content->size;
    if (content->container == last_.container && from_ <= content->offset && end <= until_)
      return {.container = last_.container,
              .first_frame = last_.last_frame,
              .last_frame = last_.last_frame};
    const ContainerReader* reader = containers_.open(content->container);
    if (reader == nullptr || end > reader->plain_start(reader->frame_count())) return {};
    last_ = {.container = content->container,
             .first_frame = static_cast<uint32_t>(*reader->frame_at(content->offset)),
             .last_frame = static_cast<uint32_t>(*reader->frame_at(end - 1))};
    from_ = reader->plain_start(last_.last_frame);
    until_ = reader->plain_start(last_.last_frame + 1);
    return last_;
  }

  const FixedTree& tree_;
  ScannedContainers& containers_;
  ScanPlan& plan_;
  std::unordered_map<Ino, size_t> numbers_;
  FileRun last_;  // the last place that was looked up, and where its last frame lies
  uint64_t from_ = 0, until_ = 0;
};

// Deals the files out in rounds, a piece to each shard. So every shard gets some of each part of
// the tree, and only the frames at the ends of the pieces are read by two.
Runs deal(const Runs& all, const ScanOptions& options) {
  constexpr uint64_t kLeastPieceWeight = kMiB;
  constexpr uint64_t kMostRounds = 256;
  const uint64_t shards = options.shards;
  uint64_t files = 0;
  uint64_t weight = 0;
  for (const FileRun& run : all) {
    files += run.files;
    weight += run.weight;
  }
  const uint64_t each = files / shards;
  const uint64_t rounds = std::clamp<uint64_t>(weight / shards / kLeastPieceWeight, 1, kMostRounds);

  Runs own;
  std::mt19937_64 random(options.seed.value_or(0));
  auto run = all.begin();
  uint64_t run_start = 0;
  const auto take = [&](uint64_t from, uint64_t until) {
    while (from < until) {
      for (; run_start + run->files <= from; ++run) run_start += run->files;
      FileRun& part = own.emplace_back(*run);
      part.skip = static_cast<uint32_t>(from - run_start);
      part.files = static_cast<uint32_t>(std::min(until, run_start + run->files) - from);
      part.weight = run->weight / run->files * part.files;
      from += part.files;
    }
  };
  const auto seat = [&] {
    return (options.shard + (options.seed ? random() % shards : 0)) % shards;
  };
  for (uint64_t round = 0; round < rounds; ++round) {
    const uint64_t start = each * round / rounds;
    const uint64_t piece = each * (round + 1) / rounds - start;
    const uint64_t from = start * shards + seat() * piece;
    take(from, from + piece);
  }
  if (const uint64_t odd = each * shards + options.shard; odd < files) take(odd, odd + 1);
  return own;
}

// Keeps the runs together that share a frame, or lie within `span_bytes` of stored bytes.
Runs shuffled(const Runs& stored, uint64_t seed, uint64_t span_bytes,
              const ScannedContainers& containers) {
  std::vector<std::span<const FileRun>> units;
  uint64_t weight = 0;
  uint32_t last_frame = 0;
  for (const FileRun& run : stored) {
    const FileRun* first = units.empty() ? nullptr : units.back().data();
    const auto start = [&](uint32_t frame) {
      return containers.at(run.container).stored_start(frame);
    };
    if (first != nullptr && run.container != 0 && run.container == first->container &&
        weight < 4 * kMostRunWeight &&
        (run.first_frame <= last_frame ||
         start(run.first_frame) - start(first->first_frame) < span_bytes)) {
      units.back() = {first, &run + 1};
    } else {
      units.emplace_back(&run, 1);
      weight = last_frame = 0;
    }
    weight += run.weight;
    last_frame = std::max(last_frame, run.last_frame);
  }
  std::mt19937_64 random(seed);
  shuffle_by(random, units);
  Runs runs;
  runs.reserve(stored.size());
  for (const auto unit : units) runs.insert(runs.end(), unit.begin(), unit.end());
  return runs;
}

}  // namespace

Result<ScanPlan> plan_scan(const FixedTree& tree, const ScanOptions& options,
                           ScannedContainers& containers) {
  if (options.shard >= options.shards) {
    return fail(EINVAL, "there is no shard {} among {}; they count from 0", options.shard,
                options.shards);
  }
  ScanPlan plan;
  RunFinder finder(tree, containers, plan);
  TRY(options.selection.walk(
      tree, [&](const std::string& path, const Listed& item, bool taken) -> Result<bool> {
        if (item.inode.ino == kUnreadableIno) return fail_for_damaged_leaf(path);
        if (!taken || !item.inode.is_file()) return true;
        if (path.size() == options.selection.filter.below.size()) plan.lone_path = path;
        finder.add(path, item);
        return true;
      }));
  if (options.shards > 1) plan.runs = deal(plan.runs, options);
  std::ranges::stable_sort(
      plan.runs, {}, [](const FileRun& run) { return std::pair(run.container, run.first_frame); });
  if (!options.seed) return plan;

  // An encrypted object is fetched in chunks of 64 KiB, and each end of a range wastes a part of
  // one.
  const bool chunked = tree.volume().safeguards().is_encrypted() && !tree.volume().url().empty();
  plan.runs = shuffled(plan.runs, checksum(encode(options.shard), *options.seed),
                       chunked ? 512 * kKiB : 0, containers);
  return plan;
}

}  // namespace packfs
