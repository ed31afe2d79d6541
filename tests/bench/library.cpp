// The loops of library.py, in C's way: on a store through packfs.h, or on loose files.
// Usage: bench_library put|scan|shuffle store|loose DIRECTORY FILES
// Prints the seconds that it took, and for "put" on loose files also those until they were durable.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <vector>

#include "tests/bench/data_set.h"
#include "tools/library/packfs.h"

namespace packfs::bench {
namespace {

void insist(bool holds, std::string_view what) {
  if (!holds) throw std::runtime_error(fmt::format("{} failed {}", what, packfs_error()));
}

class Stopwatch {
 public:
  void print() const {
    fmt::print("{} ",
               std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void put_in_store(const char* target, const std::vector<Sample>& samples) {
  const Stopwatch watch;
  std::vector<packfs_file> files;
  for (const Sample& each : samples)
    files.push_back({each.path.c_str(), each.bytes.data(), each.bytes.size()});
  const packfs_open_options options{sizeof options, PACKFS_WRITE};
  packfs_store* store = nullptr;
  insist(packfs_open(target, &options, &store) == 0, "opening");
  insist(packfs_put(store, files.data(), files.size(), 0) == 0, "putting");
  packfs_close(store);
  watch.print();
}

void put_loose(int top, const std::vector<Sample>& samples) {
  const Stopwatch watch;
  std::string made;
  for (const Sample& each : samples) {
    for (size_t end = 0; (end = each.path.find('/', end + 1)) != std::string::npos;) {
      if (!made.starts_with(std::string_view(each.path).substr(0, end + 1)))
        mkdirat(top, each.path.substr(0, end).c_str(), 0755);
    }
    made = each.path;
    const int file = openat(top, each.path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    insist(write(file, each.bytes.data(), each.bytes.size()) == std::ssize(each.bytes), "writing");
    close(file);
  }
  watch.print();
  insist(syncfs(top) == 0, "syncing");
  watch.print();
}

// These two return the sum of the files' sizes and last bytes.
uint64_t scan_store(const char* target, bool shuffles) {
  const packfs_scan_options options{sizeof options, shuffles ? PACKFS_SHUFFLE : 0};
  packfs_store* store = nullptr;
  packfs_scan* scan = nullptr;
  insist(packfs_open(target, nullptr, &store) == 0, "opening");
  insist(packfs_scan_open(store, "", &options, &scan) == 0, "planning");
  uint64_t sum = 0;
  for (size_t count = 1; count > 0;) {
    const packfs_file* files = nullptr;
    insist(packfs_scan_next(scan, &files, &count) == 0, "scanning");
    for (size_t index = 0; index < count; ++index)
      sum +=
          files[index].size + static_cast<const uint8_t*>(files[index].data)[files[index].size - 1];
  }
  packfs_scan_close(scan);
  packfs_close(store);
  return sum;
}

// It is spared the listing.
uint64_t scan_loose(int top, const std::vector<std::string>& paths) {
  std::vector<uint8_t> buffer(1 << 16);
  uint64_t sum = 0;
  for (const std::string& path : paths) {
    const int file = openat(top, path.c_str(), O_RDONLY);
    const ssize_t size = read(file, buffer.data(), buffer.size());
    insist(size > 0, "reading");
    sum += size + buffer[size - 1];
    close(file);
  }
  return sum;
}

void measure(std::string_view work, bool loose, const char* directory, size_t count) {
  const DataSet data = open_data_set("random", count);
  const int top = loose ? open(directory, O_RDONLY | O_DIRECTORY) : -1;
  std::vector<Sample> samples;
  for (size_t number = 0; number < count; ++number) samples.push_back(data.make(number));
  if (work == "put") return loose ? put_loose(top, samples) : put_in_store(directory, samples);

  uint64_t expected = 0;
  std::vector<std::string> paths;
  for (const Sample& each : samples) {
    expected += each.bytes.size() + static_cast<uint8_t>(each.bytes.back());
    paths.push_back(each.path);
  }
  if (work == "shuffle") std::ranges::shuffle(paths, std::mt19937_64(1));
  const Stopwatch watch;
  const uint64_t sum = loose ? scan_loose(top, paths) : scan_store(directory, work == "shuffle");
  watch.print();
  insist(sum == expected, "comparing");
}

}  // namespace
}  // namespace packfs::bench

int main(int count, char** words) {
  if (count != 5) return 2;
  packfs::bench::measure(words[1], std::string_view(words[2]) == "loose", words[3],
                         std::stoull(words[4]));
}
