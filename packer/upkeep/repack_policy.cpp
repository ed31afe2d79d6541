#include "packer/upkeep/repack_policy.h"

#include <algorithm>
#include <map>

#include "packer/format/container_format.h"

namespace packfs {
namespace {

using Containers = std::vector<Container>;
using Reason = RepackJob::Reason;

constexpr size_t kMostInputs = 256;
// This many blocks split evenly into containers that are no longer small.
constexpr uint64_t kBlocksPerJob = 3;

// What its writer keeps free for the manifest, and a repack would again.
uint64_t kept_for_links(const Container& container) {
  return container.shared().link_weight / Content().weight() *
         container_format::kMostManifestBytesForLink;
}

// Repacking takes memory for each file, and a block could hold many millions of tiny ones. They
// show in a weight that is far above the stored size. This is 0 for any other container.
uint64_t tiny_files_in(const Container& container) {
  return container.weight > 16 * container.stored_bytes
             ? container.needed_weight() / Content().weight()
             : 0;
}

uint64_t total_needed(const Containers& containers) {
  uint64_t total = 0;
  for (const Container& container : containers) total += container.needed_bytes();
  return total;
}

// Plans for containers that may be mixed: those of one partition, or those that share.
class GroupPlanner {
 public:
  GroupPlanner(const Settings& settings, const Situation& situation, std::vector<RepackJob>& jobs)
      : settings_(settings), situation_(situation), jobs_(jobs) {}

  void plan(const Containers& group) {
    archived_ = group.front().archived;
    Containers old, wasteful, small;
    CommitNumber newest = 0;
    for (const Container& container : group) {
      newest = std::max(newest, container.generation);
      if (is_due_for_archive(container)) {
        old.push_back(container);
      } else if (situation_.deletes_settled && is_wasteful(container)) {
        wasteful.push_back(container);
      } else if (is_small(container, settings_.block_bytes)) {
        small.push_back(container);
      }
    }
    add_jobs(Reason::kArchive, old);
    add_jobs(Reason::kDead, wasteful);
    const bool quiet =
        settings_.merge_commits > 0 && situation_.commit - newest >= settings_.merge_commits;
    if (situation_.eager) {
      merge(small);
    } else if (quiet) {
      merge(without_dominant(small));
    } else {
      merge_tiers(small);
    }
  }

 private:
  bool is_due_for_archive(const Container& container) const {
    const auto age = static_cast<int64_t>(settings_.archive_age_seconds);
    return !container.archived && container.weight > 0 &&
           (situation_.archive_all ||
            (age > 0 && situation_.now_seconds - container.newest_seconds >= age));
  }

  bool is_wasteful(const Container& container) const {
    const uint64_t dead = container.weight - container.needed_weight();
    // What has died may have been the last to need its bytes.
    const uint64_t stored = container.weight - container.shared().copy_weight;
    return dead > 0 && 100 * dead >= settings_.dead_percent * stored;
  }

  // Tiers go by weight, which merging keeps, so a full tier always moves up.
  void merge_tiers(const Containers& small) {
    std::map<int, Containers> tiers;
    for (const Container& container : small) {
      int tier = 0;
      for (uint64_t rest = container.needed_weight(); rest > 0; rest /= settings_.merge_count)
        ++tier;
      tiers[tier].push_back(container);
    }
    for (const auto& [tier, members] : tiers) {
      if (members.size() >= settings_.merge_count ||
          total_needed(members) >= kBlocksPerJob * settings_.block_bytes) {
        merge(members);
      }
    }
  }

  // Rewriting a large container for the sake of a few crumbs, again and again, costs too much.
  static Containers without_dominant(Containers small) {
    std::ranges::sort(small, {}, &Container::needed_bytes);
    uint64_t total = total_needed(small);
    while (!small.empty()) {
      const uint64_t largest = small.back().needed_bytes();
      if (largest <= kMiB || 4 * largest <= 3 * total) break;
      total -= largest;
      small.pop_back();
    }
    std::ranges::sort(small, {}, &Container::id);
    return small;
  }

  void merge(const Containers& small) {
    add_jobs(Reason::kSmall, small);
    std::erase_if(jobs_, [&](const RepackJob& job) {
      uint64_t bytes = job.needed_bytes();
      for (const Container& input : job.inputs) bytes += kept_for_links(input);
      return job.reason == Reason::kSmall &&
             containers_for(bytes, settings_.block_bytes) >= job.inputs.size();
    });
  }

  void add_jobs(Reason reason, const Containers& inputs) {
    const uint64_t enough = kBlocksPerJob * settings_.block_bytes;
    uint64_t left = total_needed(inputs);
    uint64_t bytes = 0;
    uint64_t files = 0;
    for (const Container& input : inputs) {
      // A short remainder joins the last job rather than become a small container.
      if (&input == inputs.data() || jobs_.back().inputs.size() == kMostInputs ||
          (bytes >= enough && left >= enough) || files >= kBlocksPerJob * kMostContents ||
          bytes + input.needed_bytes() > situation_.room_bytes) {
        jobs_.push_back({reason, {}, archived_ || reason == Reason::kArchive});
        bytes = files = 0;
      }
      jobs_.back().inputs.push_back(input);
      bytes += input.needed_bytes();
      files += tiny_files_in(input);
      left -= input.needed_bytes();
    }
  }

  const Settings& settings_;
  const Situation& situation_;
  std::vector<RepackJob>& jobs_;
  bool archived_ = false;
};

}  // namespace

uint64_t RepackJob::stored_bytes() const {
  uint64_t total = 0;
  for (const Container& input : inputs) total += input.stored_bytes;
  return total;
}

uint64_t RepackJob::needed_bytes() const { return total_needed(inputs); }

uint64_t containers_for(uint64_t stored_bytes, uint64_t block_bytes) {
  // A little slack, since the size is an estimate and an overflow makes one tiny container.
  return stored_bytes / (block_bytes - block_bytes / 32) + 1;
}

bool is_small(const Container& container, uint64_t block_bytes) {
  return 3 * (container.needed_bytes() + kept_for_links(container)) < 2 * block_bytes &&
         3 * tiny_files_in(container) < kMostContents;
}

std::vector<RepackJob> plan_repack(std::span<const Container> containers, const Settings& settings,
                                   const Situation& situation) {
  std::map<std::string_view, uint64_t> partition_weights;
  for (const Container& container : containers) {
    partition_weights[container.partition] += container.needed_weight();
  }
  std::map<std::pair<std::string_view, bool>, Containers> groups;
  for (const Container& container : containers) {
    const bool own = partition_weights[container.partition] >= settings.partition_bytes;
    groups[{own ? container.partition : std::string_view(), container.archived}].push_back(
        container);
  }
  std::vector<RepackJob> jobs;
  for (const auto& [key, group] : groups) GroupPlanner(settings, situation, jobs).plan(group);
  std::ranges::stable_sort(jobs, std::greater(), [](const RepackJob& job) {
    return job.stored_bytes() - job.needed_bytes();
  });
  return jobs;
}

}  // namespace packfs
