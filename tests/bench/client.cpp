// The timed part of the benchmarks: plain system calls, whose results are all checked.
// Usage: bench_client WORK DIRECTORY [NAME=VALUE...], with the works and options listed at the end.
// Prints how many files (of a large one: MiB) it handled, in how many seconds, and for "create" the
// 99.9th percentile of one file's seconds.

#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <future>
#include <map>
#include <random>
#include <unordered_map>

#include "base/descriptor.h"
#include "base/text.h"
#include "packer/format/tar_header.h"
#include "tests/bench/data_set.h"

namespace packfs::bench {
namespace {

struct Job {
  std::string root;
  DataSet data;
  size_t writers = 0;
  bool syncs = false;
  size_t picks = 0;
  double most_seconds = 0;
};

struct Timing {
  size_t files = 0;
  double seconds = 0;
  double tail_seconds = 0;
};

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void check_call(bool succeeded, std::string_view name) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), std::string(name));
}

void expect(bool holds, std::string_view name, std::string_view problem) {
  if (!holds) throw std::runtime_error(fmt::format("{}: {}", name, problem));
}

Descriptor open_file(const std::string& path, int flags) {
  Descriptor file(open(path.c_str(), flags, 0644));
  check_call(static_cast<bool>(file), path);
  return file;
}

Sample sample_of(const Job& job, size_t number) {
  Sample sample = job.data.make(number);
  sample.path = job.root + "/" + sample.path;
  return sample;
}

std::vector<Sample> all_samples(const Job& job) {
  std::vector<Sample> samples(job.data.files);
  for (size_t number = 0; number < samples.size(); ++number)
    samples[number] = sample_of(job, number);
  return samples;
}

// Writes files as a producer does, making each directory when it gets there.
class Producer {
 public:
  void put(const Sample& sample, bool syncs) {
    const auto& [path, bytes] = sample;
    if (const auto directory = path.substr(0, path.rfind('/')); directory != directory_) {
      std::filesystem::create_directories(directory_ = directory);
    }
    const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
    check_call(write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes), path);
    check_call(!syncs || fsync(file.get()) == 0, path);
  }

 private:
  std::string directory_;
};

// Each writer takes its own stretch of the files.
Timing create(const Job& job) {
  const std::vector<Sample> samples = all_samples(job);
  const double start = now();
  const auto write_share = [&](size_t writer) {
    Producer producer;
    std::vector<double> took;
    double last = start;
    for (size_t number = samples.size() * writer / job.writers;
         number < samples.size() * (writer + 1) / job.writers && last - start < job.most_seconds;
         ++number) {
      producer.put(samples[number], job.syncs);
      last += took.emplace_back(now() - last);
    }
    return took;
  };
  std::vector<std::future<std::vector<double>>> writers(job.writers);
  for (size_t writer = 0; writer < job.writers; ++writer) {
    writers[writer] = std::async(std::launch::async, write_share, writer);
  }
  std::vector<double> took;
  for (auto& writer : writers) std::ranges::copy(writer.get(), back_inserter(took));
  const double seconds = now() - start;
  std::ranges::sort(took);
  return {took.size(), seconds, took[took.size() * 999 / 1000]};
}

// Deletes each file once `picks` newer ones exist.
Timing queue(const Job& job) {
  Producer producer;
  std::vector<std::string> alive(job.picks);
  const double start = now();
  for (size_t number = 0; number < job.data.files; ++number) {
    const Sample sample = sample_of(job, number);
    producer.put(sample, false);
    const std::string oldest = std::exchange(alive[number % alive.size()], sample.path);
    check_call(oldest.empty() || unlink(oldest.c_str()) == 0, oldest);
  }
  return {job.data.files, now() - start};
}

// Writes `picks` files again with the bytes they had, evenly spread. Every other is deleted first.
Timing churn(const Job& job) {
  Producer producer;
  const double start = now();
  for (size_t turn = 0; turn < job.picks; ++turn) {
    const Sample sample = sample_of(job, turn * job.data.files / job.picks);
    check_call(turn % 2 == 0 || unlink(sample.path.c_str()) == 0, sample.path);
    producer.put(sample, false);
  }
  return {job.picks, now() - start};
}

// The first `picks` names that a directory lists.
Timing delete_listed(const Job& job) {
  std::vector<std::string> paths;
  const double start = now();
  for (const auto& entry : std::filesystem::directory_iterator(job.root)) {
    if (paths.size() == job.picks) break;
    paths.push_back(entry.path());
  }
  expect(paths.size() == job.picks, job.root, "has too few files");
  for (const std::string& path : paths) check_call(unlink(path.c_str()) == 0, path);
  return {paths.size(), now() - start};
}

using Verify = void(const std::string& path, std::string_view bytes);

void verify_size(const std::string& path, std::string_view bytes) {
  struct stat status {};
  check_call(lstat(path.c_str(), &status) == 0, path);
  expect(status.st_size == std::ssize(bytes), path, "wrong size");
}

void verify_bytes(const std::string& path, std::string_view bytes) {
  static std::string buffer;
  buffer.resize(std::max(buffer.size(), bytes.size() + 1));
  const ssize_t got = read(open_file(path, O_RDONLY).get(), buffer.data(), bytes.size() + 1);
  check_call(got >= 0, path);
  expect(std::string_view(buffer.data(), got) == bytes, path, "wrong bytes");
}

// The files that a reader must meet, each once.
class Checklist {
 public:
  explicit Checklist(const Job& job) : samples_(all_samples(job)) {
    for (const Sample& sample : samples_) left_.emplace(sample.path, sample.bytes);
  }

  std::string_view take(const std::string& path) {
    const auto found = left_.extract(path);
    expect(!found.empty(), path, "was never written, or comes twice");
    return found.mapped();
  }
  void finish() const {
    if (!left_.empty()) expect(false, left_.begin()->first, "is missing");
  }

 private:
  std::vector<Sample> samples_;
  std::unordered_map<std::string_view, std::string_view> left_;
};

void visit(const std::string& path, Checklist& checklist, Verify verify) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  check_call(directory != nullptr, path);
  std::vector<std::pair<std::string, unsigned char>> entries;
  while (const dirent* entry = readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") entries.emplace_back(name, entry->d_type);
  }
  std::ranges::sort(entries);
  for (const auto& [name, type] : entries) {
    const std::string below = fmt::format("{}/{}", path, name);
    if (type == DT_DIR || (type == DT_UNKNOWN && std::filesystem::is_directory(below))) {
      visit(below, checklist, verify);
    } else {
      verify(below, checklist.take(below));
    }
  }
}

// In name order, as ls -l and a shell's * go.
template <Verify kVerify>
Timing walk(const Job& job) {
  Checklist checklist(job);
  const double start = now();
  visit(job.root, checklist, kVerify);
  checklist.finish();
  return {job.data.files, now() - start};
}

// Files picked at random and opened by path, with no listing.
template <Verify kVerify>
Timing pick(const Job& job) {
  std::mt19937_64 random(job.picks);
  std::vector<Sample> picked(job.picks);
  for (Sample& sample : picked) sample = sample_of(job, random() % job.data.files);
  const double start = now();
  for (const Sample& sample : picked) kVerify(sample.path, sample.bytes);
  return {picked.size(), now() - start};
}

// The first files, again and again. All would take so long that the kernel may drop some.
Timing reread(const Job& job) {
  std::vector<Sample> samples(job.picks);
  for (size_t number = 0; number < job.picks; ++number) samples[number] = sample_of(job, number);
  for (const Sample& sample : samples) verify_bytes(sample.path, sample.bytes);
  // One pass is too brief to time, so this is the median of several.
  std::array<double, 9> seconds{};
  for (double& took : seconds) {
    const double start = now();
    for (const Sample& sample : samples) verify_bytes(sample.path, sample.bytes);
    took = now() - start;
  }
  std::ranges::sort(seconds);
  return {samples.size(), seconds[seconds.size() / 2]};
}

Timing write_tar(const Job& job) {
  fcntl(STDOUT_FILENO, F_SETPIPE_SZ, kMiB);
  std::string tar;
  const auto send = [&] {
    expect(write_all(STDOUT_FILENO, tar, "the tar").has_value(), "the tar", "cannot be written");
    tar.clear();
  };
  for (size_t number = 0; number < job.data.files; ++number) {
    auto [path, bytes] = job.data.make(number);
    tar += encode_tar_header({std::move(path), S_IFREG | 0644, 0, 0, 1'700'000'000, bytes.size()});
    tar += bytes;
    tar.append(tar_padding(bytes.size()), '\0');
    if (tar.size() >= kMiB / 4) send();
  }
  tar.append(2 * kTarBlockBytes, '\0');
  send();
  return {};
}

Timing verify_tar(const Job& job) {
  Checklist checklist(job);
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  expect(archive_read_open_fd(tar.get(), STDIN_FILENO, kMiB) == ARCHIVE_OK, "input", "no tar");
  for (archive_entry* entry = nullptr; archive_read_next_header(tar.get(), &entry) == ARCHIVE_OK;) {
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    const std::string path = archive_entry_pathname(entry);
    std::string bytes(archive_entry_size(entry), '\0');
    archive_read_data(tar.get(), bytes.data(), bytes.size());
    expect(bytes == checklist.take(path), path, "wrong bytes");
  }
  checklist.finish();
  return {};
}

// One file of as many MiB as the job has files. No frame sees a repeat, and no two MiB are equal.
template <bool kWrites>
Timing large(const Job& job) {
  const std::string path = job.root + "/large";
  const std::string pool = noise(32 * kMiB + job.data.files, 1);
  std::string buffer(kMiB, '\0');
  const double start = now();
  const Descriptor file = open_file(path, kWrites ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY);
  for (size_t number = 0; number < job.data.files; ++number) {
    const auto piece = std::string_view(pool).substr(number % 32 * kMiB + number, kMiB);
    const ssize_t done =
        kWrites ? write(file.get(), piece.data(), kMiB) : read(file.get(), buffer.data(), kMiB);
    check_call(done == kMiB, path);
    expect(kWrites || buffer == piece, path, "wrong bytes");
  }
  check_call(!kWrites || fsync(file.get()) == 0, path);
  return {job.data.files, now() - start};
}

void run(const std::vector<std::string>& words) {
  const std::map<std::string, Timing (*)(const Job&)> works{
      {"create", create},           {"queue", queue},
      {"reread", reread},           {"list", walk<verify_size>},
      {"read", walk<verify_bytes>}, {"look-up", pick<verify_size>},
      {"pick", pick<verify_bytes>}, {"write-tar", write_tar},
      {"verify-tar", verify_tar},   {"write-large", large<true>},
      {"read-large", large<false>}, {"churn", churn},
      {"delete", delete_listed}};
  std::map<std::string, std::string> options{
      {"data", "random"}, {"files", "1000"}, {"per_directory", "1000"}, {"writers", "1"},
      {"fsync", "0"},     {"picks", "1000"}, {"seconds", "inf"}};
  expect(words.size() >= 2 && works.contains(words[0]), "usage", "WORK DIRECTORY [NAME=VALUE...]");
  for (size_t index = 2; index < words.size(); ++index) {
    const std::string name = words[index].substr(0, words[index].find('='));
    expect(options.contains(name), name, "no such option");
    options[name] = words[index].substr(name.size() + 1);
  }
  const auto number = [&](const std::string& name) { return std::stoul(options[name]); };
  const Timing timing = works.at(words[0])(
      {words[1], open_data_set(options["data"], number("files"), number("per_directory")),
       number("writers"), number("fsync") != 0, number("picks"), std::stod(options["seconds"])});
  if (timing.files > 0) fmt::print("{} {} {}\n", timing.files, timing.seconds, timing.tail_seconds);
}

}  // namespace
}  // namespace packfs::bench

int main(int argc, char** argv) try {
  packfs::bench::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench_client: {}\n", error.what());
  return 1;
}
