#pragma once

// Finding where to cut a remote tree into PathRanges of about equal work. What a survey misses or
// sees twice costs only balance, as each range is listed anew by whoever packs it.

#include <span>

#include "packer/fetching/fetcher.h"

namespace packfs {

// Of all samples in order, every this many-th ends a range.
inline constexpr uint64_t kSamplesInRange = 16;

struct Surveyor {
  // A range is to have about this many files, or this many bytes.
  uint64_t range_files = 0;
  uint64_t range_bytes = 0;
  std::function<Status(const std::string& path)> found_folder;
  std::function<Status(const std::string& path)> found_sample;  // a large file comes repeatedly
};

// Lists what lies directly in each folder, several at a time.
Status survey(Fetcher& fetcher, std::span<const std::string> folders, const Surveyor& surveyor);

}  // namespace packfs
