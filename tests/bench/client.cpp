// The timed part of the small-files benchmark: one process and plain system calls.
// Usage: bench_client create|list|read DIRECTORY FILES. Prints the seconds that the work took.
// With "tar -", it writes the files that "create" would as a tar to standard output.

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <vector>

#include "packer/container/tar_header.h"

namespace {

constexpr size_t kFilesPerDirectory = 1000;

struct Event {
  std::string name;
  std::string json;
};

std::string make_json(size_t number, std::mt19937_64& random) {
  constexpr std::array kActions = {"view", "click", "search", "add_to_cart", "checkout", "login"};
  constexpr std::array kCountries = {"DE", "US", "JP", "BR", "IN", "FR", "NG", "AU"};
  std::string json = fmt::format(R"({{"sequence":{},"time":{},"steps":[)", number,
                                 1'700'000'000'000 + number * 37);
  const size_t bytes = 850 + random() % 200;
  while (json.size() < bytes) {
    const std::array draw = {random(), random(), random(), random(), random()};
    json += fmt::format(
        R"({{"action":"{}","country":"{}","page":"/catalog/item/{}","millis":{},"id":"{:08x}"}},)",
        kActions[draw[0] % kActions.size()], kCountries[draw[1] % kCountries.size()],
        draw[2] % 5000, draw[3] % 900, draw[4] >> 32);
  }
  json.back() = ']';
  return json + "}\n";
}

// The same events on every run. Like real names, theirs do not arrive sorted.
std::vector<Event> make_events(size_t count) {
  std::mt19937_64 random(count);
  std::vector<Event> events(count);
  for (size_t i = 0; i < count; ++i) {
    events[i] = {fmt::format("{:016x}.json", random()), make_json(i, random)};
  }
  return events;
}

void check_call(bool succeeded, std::string_view name) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), std::string(name));
}

void expect(bool holds, std::string_view name, std::string_view problem) {
  if (!holds) throw std::runtime_error(fmt::format("{}: {}", name, problem));
}

void create(const std::string& root, const std::vector<Event>& events) {
  std::string directory;
  for (size_t i = 0; i < events.size(); ++i) {
    if (i % kFilesPerDirectory == 0) {
      directory = fmt::format("{}/batch-{:05}/", root, i / kFilesPerDirectory);
      check_call(mkdir(directory.c_str(), 0755) == 0 || errno == EEXIST, directory);
    }
    const auto& [name, json] = events[i];
    const int file = open((directory + name).c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    check_call(file >= 0, name);
    check_call(write(file, json.data(), json.size()) == std::ssize(json), name);
    check_call(close(file) == 0, name);
  }
}

// One at a time, since there may be millions.
void write_tar(size_t count) {
  std::mt19937_64 random(count);
  for (size_t i = 0; i < count; ++i) {
    const std::string path =
        fmt::format("batch-{:05}/{:016x}.json", i / kFilesPerDirectory, random());
    std::string json = make_json(i, random);
    const std::string header =
        packfs::encode_tar_header({path, S_IFREG | 0644, 0, 0, 1'700'000'000, json.size()});
    json.append(packfs::tar_padding(json.size()), '\0');
    fmt::print("{}{}", header, json);
  }
  fmt::print("{}", std::string(2 * packfs::kTarBlockBytes, '\0'));
}

std::vector<std::string> names_in(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  check_call(directory != nullptr, path);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

void verify_size(const std::string& path, std::string_view json) {
  struct stat status {};
  check_call(lstat(path.c_str(), &status) == 0, path);
  expect(status.st_size == std::ssize(json), path, "wrong size");
}

void verify_bytes(const std::string& path, std::string_view json) {
  static std::array<char, 4096> buffer;
  const int file = open(path.c_str(), O_RDONLY);
  check_call(file >= 0, path);
  const ssize_t bytes = read(file, buffer.data(), buffer.size());
  check_call(bytes >= 0 && close(file) == 0, path);
  expect(std::string_view(buffer.data(), bytes) == json, path, "wrong bytes");
}

using JsonByName = std::unordered_map<std::string_view, std::string_view>;

// Visits files in listing order, as tar and grep -r do.
void walk(const std::string& root, const JsonByName& expected, decltype(verify_size)& verify) {
  size_t seen = 0;
  for (const std::string& batch : names_in(root)) {
    const std::string directory = fmt::format("{}/{}/", root, batch);
    for (const std::string& name : names_in(directory)) {
      const auto found = expected.find(name);
      expect(found != expected.end(), name, "was never written");
      verify(directory + name, found->second);
      ++seen;
    }
  }
  expect(seen == expected.size(), root, "wrong number of files");
}

double seconds_for(std::string_view phase, const std::string& root, size_t count) {
  const std::vector<Event> events = make_events(count);
  JsonByName expected;
  for (const Event& event : events) expected.emplace(event.name, event.json);

  const auto start = std::chrono::steady_clock::now();
  if (phase == "create") {
    create(root, events);
  } else {
    expect(phase == "list" || phase == "read", phase, "no such phase");
    walk(root, expected, phase == "list" ? verify_size : verify_bytes);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) try {
  expect(argc == 4, "usage", "bench_client create|list|read DIRECTORY FILES");
  if (std::string_view(argv[1]) == "tar") {
    write_tar(std::stoul(argv[3]));
    return 0;
  }
  fmt::print("{}\n", seconds_for(argv[1], argv[2], std::stoul(argv[3])));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_client: {}\n", error.what());
  return 1;
}
