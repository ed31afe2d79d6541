#include "packer/engine/storage/log.h"

#include <algorithm>

#include "base/logging.h"
#include "base/text.h"

namespace packfs {
namespace {

// Less data than this is written in one call with its heads.
constexpr size_t kCheaperToCopyBytes = 256 * kKiB;

std::string mark_path(const std::string& directory) {
  return fmt::format("{}/{}", directory, log_format::kMarkName);
}

}  // namespace

Status Log::create(Disk& disk, const std::string& directory) {
  TRY(disk.make_subdirectory(directory));
  TRY(disk.open(mark_path(directory), OpenMode::kUpdate));
  TRY(disk.sync_directory(directory));
  return disk.sync_directory(parent_path(directory));
}

Result<std::unique_ptr<Log>> Log::resume(Disk& disk, std::string directory,
                                         const log_format::Owner& owner, const LogReader& reader,
                                         uint64_t from, const LogExtent& extent) {
  std::unique_ptr<Log> log(new Log(disk, std::move(directory), owner));
  log->mark_ = TRY(disk.open(mark_path(log->directory_), OpenMode::kUpdate));
  log->end_ = extent.end;
  log->synced_ = extent.synced;

  LogReader::Segments segments = reader.segments();
  while (!segments.empty() && segments.rbegin()->first > extent.end) {
    TRY(disk.remove(segments.rbegin()->second->name()));
    segments.erase(std::prev(segments.end()));
  }
  if (segments.empty()) {
    const uint64_t start = std::max(from, extent.end);
    segments[start] = TRY(disk.open(log->segment_path(start), OpenMode::kReplace));
  }
  const auto& [start, last] = *segments.rbegin();
  const uint64_t size = TRY(last->size());
  if (size != extent.end - start) {
    if (TRY(last->read(extent.end - start, kMiB)).find_first_not_of('\0') != std::string::npos) {
      log_warning("the log ends in an unfinished record, which is dropped");
    }
    TRY(last->truncate(extent.end - start));
  }
  TRY(log->rewrite_tail(segments));
  log->reader_ = std::make_shared<LogReader>(owner, std::move(segments));
  TRY(log->sync_files(*log->reader_, /*names=*/true));
  if (std::exchange(log->synced_, extent.end) != extent.end) {
    log_failure(log->mark_->write(0, log_format::encode_mark(owner.store_id, extent.end)));
  }
  return log;
}

// If the last writer's sync failed, the page cache calls these bytes clean though the disk lacks
// them. Writing them again makes the next sync mean something.
Status Log::rewrite_tail(const LogReader::Segments& segments) {
  for (const auto& [start, file] : segments) {
    const uint64_t size = TRY(file->size());
    for (uint64_t offset = std::max(synced_, start) - start; offset < size; offset += kMiB) {
      TRY(file->write(offset, TRY(file->read(offset, kMiB))));
    }
  }
  return {};
}

std::string Log::segment_path(uint64_t start) const {
  return directory_ + "/" + log_format::segment_name(start);
}

uint64_t Log::end() const {
  const std::lock_guard lock(mutex_);
  return end_;
}

std::shared_ptr<const LogReader> Log::reader() const {
  const std::lock_guard lock(mutex_);
  return reader_;
}

std::optional<Error> Log::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Status Log::append(std::string_view changes, std::string_view data) {
  if (changes.size() > log_format::kMaxChangesBytes || data.size() > log_format::kMaxDataBytes) {
    return fail(E2BIG, "a change is too large for one record of the log");
  }
  const std::lock_guard lock(mutex_);
  if (failure_) return fail(*failure_);
  const auto& [start, file] = *reader_->segments().rbegin();
  std::string sealed_changes, sealed_data;
  if (const auto& cipher = owner_.cipher) {
    changes = sealed_changes = cipher->seal(changes, log_format::Owner::context_of_changes(end_));
    if (!data.empty())
      data = sealed_data = cipher->seal(data, log_format::Owner::context_of_data(end_, changes));
  }
  std::string record = log_format::encode_heads(owner_.store_id, end_, synced_, changes, data);
  if (data.size() < kCheaperToCopyBytes) record += std::exchange(data, {});
  Status written = file->write(end_ - start, record);
  if (written && !data.empty()) {
    written = file->write(end_ - start + record.size(), data);
    file->start_writing(end_ - start, record.size() + data.size());
  }
  if (!written) {
    // What was written of it may hold a sound head, and must not come back after a crash.
    if (const Status cut = file->truncate(end_ - start); !cut) failure_ = cut.error();
    return written;
  }
  end_ += record.size() + data.size();
  return {};
}

Status Log::sync_files(const LogReader& reader, bool names) {
  const LogReader::Segments& segments = reader.segments();
  auto segment = segments.upper_bound(synced_);
  if (segment != segments.begin()) --segment;
  for (; segment != segments.end(); ++segment) TRY(segment->second->sync());
  return names ? disk_.sync_directory(directory_) : Status();
}

// A sync that changes a file's length also waits for the filesystem's journal. So where syncs are
// small, the segment is lengthened with zeros, for many of them at once.
void Log::pad() {
  constexpr uint64_t kSmallSyncBytes = 64 * kKiB;
  constexpr uint64_t kMostPaddingBytes = 512 * kKiB;
  if (padded_end_ >= end_ || end_ - synced_ > kSmallSyncBytes) return;
  const auto& [start, file] = *reader_->segments().rbegin();
  const std::string zeros(std::min(kMostPaddingBytes, std::max(synced_, start) - start), '\0');
  if (file->write(end_ - start, zeros)) padded_end_ = end_ + zeros.size();
}

// Callers do not queue for sync_mutex_: one whom a sync has covered would wait out the next too.
Status Log::sync() {
  std::unique_lock lock(mutex_);
  const uint64_t wanted = end_;
  sync_ended_.wait(lock, [&] { return synced_ >= wanted || !syncing_; });
  if (synced_ >= wanted) return {};
  syncing_ = true;
  lock.unlock();
  Status synced = sync_up_to(wanted);
  lock.lock();
  syncing_ = false;
  lock.unlock();
  sync_ended_.notify_all();
  return synced;
}

Status Log::sync_up_to(uint64_t wanted) {
  const std::lock_guard syncing(sync_mutex_);
  std::unique_lock lock(mutex_);
  if (synced_ >= wanted) return {};
  if (failure_) return fail(*failure_);
  pad();
  const uint64_t covered = end_;
  const auto reader = reader_;
  const bool names = !std::exchange(names_synced_, true);
  lock.unlock();

  Status synced = sync_files(*reader, names);
  // The mark may lag, so it needs no sync and its failure is not the caller's.
  if (synced) log_failure(mark_->write(0, log_format::encode_mark(owner_.store_id, covered)));

  lock.lock();
  if (synced) {
    synced_ = covered;
  } else {
    failure_ = synced.error();
    names_synced_ = false;
  }
  return synced;
}

Status Log::rotate() {
  const std::lock_guard lock(mutex_);
  LogReader::Segments segments = reader_->segments();
  if (segments.rbegin()->first == end_) return {};
  segments[end_] = TRY(disk_.open(segment_path(end_), OpenMode::kReplace));
  reader_ = std::make_shared<LogReader>(owner_, std::move(segments));
  padded_end_ = 0;
  names_synced_ = false;
  return {};
}

Status Log::drop_before(uint64_t position, bool keep_files) {
  std::vector<std::string> dropped;
  for (const DirectoryEntry& entry : TRY(disk_.list(directory_))) {
    const auto start = log_format::segment_start(entry.name);
    if (start && *start < position) dropped.push_back(segment_path(*start));
  }
  std::shared_ptr<const LogReader> closing;  // its files close with no lock held
  {
    const std::lock_guard syncing(sync_mutex_);
    std::unique_lock lock(mutex_);
    LogReader::Segments segments = reader_->segments();
    segments.erase(segments.begin(), segments.lower_bound(position));
    closing = std::exchange(reader_, std::make_shared<LogReader>(owner_, std::move(segments)));
    synced_ = std::max(synced_, position);
    if (position == end_) failure_.reset();
    lock.unlock();
    if (dropped.empty()) return {};
    // If the commit is ever lost, this mark tells that the log does not reach back to its parent.
    TRY(mark_->write(0, log_format::encode_mark(owner_.store_id, synced_)));
    TRY(mark_->sync());
  }
  for (const std::string& path : dropped) {
    TRY(keep_files ? disk_.rename(path, path + ".damaged", /*replace=*/true) : disk_.remove(path));
  }
  return {};
}

}  // namespace packfs
