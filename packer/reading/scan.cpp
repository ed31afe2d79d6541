#include "packer/reading/scan.h"

#include <cstring>
#include <numeric>

namespace packfs {
namespace {

constexpr uint64_t kBatchBytes = kMiB;

uint64_t weight_of(std::span<const FileRun> runs) {
  return std::transform_reduce(runs.begin(), runs.end(), uint64_t{0}, std::plus(),
                               std::mem_fn(&FileRun::weight));
}

// The frames that some runs have in a row, fetched with one read.
class Frames {
 public:
  // Takes those runs from the start of `rest`.
  Frames(const ScannedContainers& containers, std::span<const FileRun>& rest)
      : container_(rest.front().container), first_(rest.front().first_frame) {
    size_t count = 0;
    size_t until = first_;
    for (; count < rest.size() && rest[count].container == container_ &&
           first_ <= rest[count].first_frame && rest[count].first_frame <= until;
         ++count) {
      until = std::max<size_t>(until, rest[count].last_frame + 1);
    }
    runs = rest.first(count);
    rest = rest.subspan(count);
    if (container_ == 0) return;
    reader_ = &containers.at(container_);
    if (auto read = reader_->read_frames(first_, until)) frames_ = std::move(*read);
  }

  // Appends a content if they have it, with the right bytes.
  bool append(const Content& content, std::string& out) {
    if (content.container != container_ || frames_.empty()) return false;
    const size_t before = out.size();
    const uint64_t end = content.offset + content.size;
    for (uint64_t at = content.offset; at < end; at = content.offset + out.size() - before) {
      if (at < start_of(current_) || at >= start_of(current_ + 1))
        current_ = reader_->frame_at(at).value_or(SIZE_MAX) - first_;
      if (current_ >= frames_.size() || !frames_[current_]) break;
      out.append(*frames_[current_], at - start_of(current_), end - at);
    }
    const std::string_view added = std::string_view(out).substr(before);
    if (added.size() == content.size && checksum(added) == content.hash) return true;
    current_ = 0;
    out.resize(before);
    return false;
  }

  std::span<const FileRun> runs;

 private:
  uint64_t start_of(size_t index) const { return reader_->plain_start(first_ + index); }

  const ContainerId container_;
  const size_t first_;
  const ContainerReader* reader_ = nullptr;
  std::vector<Result<std::string>> frames_;
  size_t current_ = 0;
};

// A file that its frames lack is read as by anyone else, which mends, or finds what was repacked.
Status add_scanned(const FixedTree& tree, const std::string& path, const Listed& file,
                   Frames& frames, ScannedFiles& out) {
  const Inode& inode = file.inode;
  out.files.push_back({out.paths.size(), out.bytes.size(), inode.size, inode.mtime});
  out.paths.append(path.c_str(), path.size() + 1);
  if (const auto content = tree.lister().whole_content(file);
      content && frames.append(*content, out.bytes))
    return {};
  const Status read = tree.copy(inode, 0, inode.size, [&](std::string_view piece) {
    out.bytes += piece;
    return Status();
  });
  if (read) return {};
  return fail(read.error().code, "cannot read '{}': {}", printable(path), read.error().message);
}

}  // namespace

Scan::Scan(const FixedTree& tree, ScanOptions options)
    : tree_(tree),
      options_(std::move(options)),
      containers_(tree.volume(), tree.view().state()),
      random_(checksum(encode(options_.shard), ~options_.seed.value_or(0))) {}

Result<std::unique_ptr<Scan>> Scan::start(const FixedTree& tree, ScanOptions options) {
  std::unique_ptr<Scan> scan(new Scan(tree, std::move(options)));
  scan->plan_ = TRY(plan_scan(tree, scan->options_, scan->containers_));
  scan->start_reading();
  return scan;
}

void Scan::start_reading() {
  constexpr size_t kRequestsAtOnce = 16;
  std::vector<uint64_t> weights;
  for (const FileRun& run : plan_.runs) {
    const FileRun* before = jobs_.empty() ? nullptr : &jobs_.back().back();
    const bool shares_frame = before != nullptr && run.container != 0 &&
                              run.container == before->container &&
                              run.first_frame == before->last_frame;
    if (before == nullptr || weights.back() >= (shares_frame ? 16 : 1) * kBatchBytes) {
      jobs_.emplace_back(&run, 0);
      weights.push_back(0);
    }
    jobs_.back() = {jobs_.back().data(), &run + 1};
    weights.back() += run.weight;
  }

  weight_left_ = weight_of(plan_.runs);
  const size_t threads = tree_.volume().url().empty()
                             ? std::clamp(std::thread::hardware_concurrency(), 1U, 4U)
                             : kRequestsAtOnce;
  work_.emplace(std::move(weights),
                std::max(2 * threads * kBatchBytes, options_.seed ? options_.window_bytes / 4 : 0),
                threads, [this](size_t job) { return read(jobs_[job]); });
}

Result<ScannedFiles> Scan::read(std::span<const FileRun> runs) const {
  ScannedFiles out;
  out.bytes.reserve(weight_of(runs));
  while (!runs.empty()) {
    Frames frames(containers_, runs);
    for (const FileRun& run : frames.runs) {
      const ScanPlan::Directory& directory = plan_.directories[run.directory];
      std::string path = directory.path.empty() ? "" : directory.path + "/";
      const size_t name_start = path.size();
      uint32_t seen = 0;
      TRY(tree_.lister().list(directory.ino, run.after, [&](const Listed& file) -> Result<bool> {
        path.resize(name_start);
        path += file.name;
        if (!plan_.lone_path.empty()) path = plan_.lone_path;
        if (file.inode.ino == kUnreadableIno) return fail_for_damaged_leaf(path);
        if (!file.inode.is_file() || !options_.selection.takes(path, file.inode)) return true;
        if (seen++ >= run.skip) TRY(add_scanned(tree_, path, file, frames, out));
        return seen < run.skip + run.files;
      }));
      if (seen < run.skip + run.files)
        return fail(ESTALE, "files in '/{}' were erased during the scan",
                    printable(directory.path));
    }
  }
  return out;
}

Status Scan::fill_window() {
  window_.clear();
  // The last two share what is left, or one might be too small to mix.
  const uint64_t most = std::max(options_.window_bytes, kBatchBytes);
  const uint64_t size = weight_left_ > most ? std::min(most, weight_left_ / 2) : most;
  for (uint64_t bytes = 0; bytes < size && !work_->has_ended();) {
    const auto job = static_cast<uint32_t>(window_.size());
    const ScannedFiles& files = window_.emplace_back(TRY(work_->take()));
    for (uint32_t index = 0; index < files.files.size(); ++index) order_.emplace_back(job, index);
    const uint64_t weight = weight_of(jobs_[jobs_taken_++]);
    bytes += weight;
    weight_left_ -= weight;
  }
  shuffle_by(random_, order_);
  return {};
}

Result<ScannedFiles> Scan::take_from_window() {
  if (order_.empty()) TRY(fill_window());
  ScannedFiles out;
  out.bytes.reserve(kBatchBytes + kBatchBytes / 8);
  for (; !order_.empty() && out.bytes.size() + out.paths.size() < kBatchBytes; order_.pop_back()) {
    const ScannedFiles& from = window_[order_.back().first];
    const ScannedFiles::File& file = from.files[order_.back().second];
    out.files.push_back({out.paths.size(), out.bytes.size(), file.size, file.mtime});
    const char* path = &from.paths[file.path_start];
    out.paths.append(path, std::strlen(path) + 1);
    out.bytes.append(from.bytes, file.start, file.size);
  }
  return out;
}

Result<ScannedFiles> Scan::next() {
  if (failure_) return fail(*failure_);
  auto files = catching([&]() -> Result<ScannedFiles> {
    if (options_.seed) return take_from_window();
    return work_->has_ended() ? ScannedFiles() : work_->take();
  });
  if (!files) failure_ = files.error();
  return files;
}

}  // namespace packfs
