#include "tests/bench/data_set.h"

#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

namespace packfs::bench {
namespace {

constexpr size_t kBlobBytes = 20'000;

// SplitMix64: the standard generators take longer to seed than an event takes to make.
struct Random {
  uint64_t state;

  uint64_t operator()() {
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
  }
};

uint64_t seed_of(size_t number) { return Random{number}(); }

struct Kind {
  std::string (*name)(size_t number);
  std::string (*bytes)(size_t number);
  std::string_view extension = "json";
};

std::string name_in_sequence(size_t number) { return fmt::format(FMT_COMPILE("{:016x}"), number); }

std::string random_name(size_t number) { return name_in_sequence(seed_of(number)); }

std::string hash_name(size_t number) {
  return fmt::format(FMT_COMPILE("{:016x}{:016x}"), seed_of(number), seed_of(~number));
}

std::string blob(size_t number) { return noise(kBlobBytes, seed_of(number)); }

std::string tiny(size_t number) { return fmt::format(FMT_COMPILE("[{}]\n"), number); }

std::string event(size_t number) {
  Random random{seed_of(number)};
  constexpr std::array kActions = {"view", "click", "search", "add_to_cart", "checkout", "login"};
  constexpr std::array kCountries = {"DE", "US", "JP", "BR", "IN", "FR", "NG", "AU"};
  std::string json = fmt::format(R"({{"sequence":{},"time":{},"steps":[)", number,
                                 1'700'000'000'000 + number * 37);
  const size_t bytes = 850 + random() % 200;
  while (json.size() < bytes) {
    const std::array draw = {random(), random(), random(), random(), random()};
    json += fmt::format(
        FMT_COMPILE(R"({{"action":"{}","country":"{}","page":"/catalog/item/{}","millis":{},)"
                    R"("id":"{:08x}"}},)"),
        kActions[draw[0] % kActions.size()], kCountries[draw[1] % kCountries.size()],
        draw[2] % 5000, draw[3] % 900, draw[4] >> 32);
  }
  json.back() = ']';
  return json + "}\n";
}

DataSet open_directory(const std::filesystem::path& root, size_t files) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (is_regular_file(entry.symlink_status())) paths.push_back(entry.path());
  }
  if (paths.size() < files) throw std::runtime_error(root.string() + " has too few files");
  std::ranges::sort(paths);
  return {files, [root, paths](size_t number) {
            std::string bytes(file_size(paths[number]), '\0');
            std::ifstream in(paths[number]);
            in.exceptions(std::ios::failbit);
            in.read(bytes.data(), std::ssize(bytes));
            return Sample{paths[number].lexically_relative(root), std::move(bytes)};
          }};
}

}  // namespace

DataSet open_data_set(const std::string& kind, size_t files, size_t files_per_directory) {
  const std::map<std::string, Kind> kinds{{"ordered", {name_in_sequence, event}},
                                          {"random", {random_name, event}},
                                          {"hex", {hash_name, event}},
                                          {"tiny", {name_in_sequence, tiny}},
                                          {"tiny-hex", {hash_name, tiny}},
                                          {"blobs", {random_name, blob, "blob"}}};
  if (!kinds.contains(kind)) return open_directory(kind, files);
  return {files, [files_per_directory, made = kinds.at(kind)](size_t number) {
            return Sample{
                fmt::format(FMT_COMPILE("batch-{:05}/{}.{}"), number / files_per_directory,
                            made.name(number), made.extension),
                made.bytes(number)};
          }};
}

std::string noise(size_t bytes, uint64_t seed) {
  Random random{seed};
  std::string made(bytes + sizeof seed, '\0');
  for (size_t at = 0; at < bytes; at += sizeof seed) {
    const uint64_t word = random();
    std::memcpy(&made[at], &word, sizeof word);
  }
  made.resize(bytes);
  return made;
}

}  // namespace packfs::bench
