#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace packfs::bench {

struct Sample {
  std::string path;
  std::string bytes;
};

// The same files on every run, in the order in which they are written. Each can be made alone,
// since there may be more than memory holds.
struct DataSet {
  size_t files = 0;
  std::function<Sample(size_t number)> make;
};

// `kind` is one of:
//   "ordered", "random", "hex"  events of 1 KB, named in sequence or by 16 or 32 random hex digits
//   "tiny", "tiny-hex"          about 10 bytes each, named as "ordered" and "hex" are
//   "blobs"                     20 KB of noise each
// or a directory, of which it takes the first `files` regular files. Throws if it has fewer.
DataSet open_data_set(const std::string& kind, size_t files, size_t files_per_directory = 1000);

std::string noise(size_t bytes, uint64_t seed);

}  // namespace packfs::bench
