#include "packer/fetching/survey.h"

#include <algorithm>
#include <cmath>

#include "base/coding.h"

namespace packfs {
namespace {

// In proportion to its share of a range's work, rounded up or down as its path's hash says.
uint64_t samples_of(const RemoteEntry& file, const Surveyor& surveyor) {
  const double share = 1 / static_cast<double>(surveyor.range_files) +
                       static_cast<double>(file.size) / static_cast<double>(surveyor.range_bytes);
  const double chance = std::ldexp(static_cast<double>(checksum(file.path) >> 32), -32);
  return static_cast<uint64_t>(std::min(share, 1.0) * kSamplesInRange + chance);
}

Status report_entry(const RemoteEntry& entry, const Surveyor& surveyor) {
  if (!entry.problem.empty()) return {};
  if (entry.kind != RemoteEntry::Kind::kFile) return surveyor.found_folder(entry.path);
  for (uint64_t left = samples_of(entry, surveyor); left > 0; --left)
    TRY(surveyor.found_sample(entry.path));
  return {};
}

}  // namespace

Status survey(Fetcher& fetcher, std::span<const std::string> folders, const Surveyor& surveyor) {
  std::deque<std::pair<std::string, Task<RemotePage>>> listings;
  while (true) {
    for (; !folders.empty() && listings.size() < fetcher.jobs(); folders = folders.subspan(1))
      listings.emplace_back(folders.front(), fetcher.list_level(folders.front(), ""));
    if (listings.empty()) return {};
    auto [folder, listing] = std::move(listings.front());
    listings.pop_front();
    auto listed = fetcher.take(std::move(listing));
    // The task that comes to this folder will say so.
    if (listed.failed_with(EACCES) || listed.failed_with(ENOENT) || listed.failed_with(ENOTDIR))
      continue;
    const RemotePage page = TRY(std::move(listed));
    if (!page.next.empty()) listings.emplace_back(folder, fetcher.list_level(folder, page.next));
    for (const RemoteEntry& entry : page.entries) TRY(report_entry(entry, surveyor));
  }
}

}  // namespace packfs
