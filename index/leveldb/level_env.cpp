#include "index/leveldb/level_env.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"

namespace packfs {
namespace {

using leveldb::Slice;
using LevelStatus = leveldb::Status;

template <class T>
LevelStatus translate(const Result<T>& result) {
  if (result) return LevelStatus::OK();
  if (result.failed_with(ENOENT)) return LevelStatus::NotFound(result.error().message);
  return LevelStatus::IOError(result.error().message);
}

class RandomReader final : public leveldb::RandomAccessFile {
 public:
  explicit RandomReader(std::shared_ptr<File> file) : file_(std::move(file)) {}

  LevelStatus Read(uint64_t offset, size_t count, Slice* result, char* scratch) const override {
    const auto bytes = file_->read(offset, count);
    *result = Slice(scratch, bytes ? bytes->copy(scratch, count) : 0);
    return translate(bytes);
  }

 private:
  std::shared_ptr<File> file_;
};

// A disk gives a block's surroundings almost as fast as the block, so the first read near a place
// brings them all into the page cache.
class TableReader final : public leveldb::RandomAccessFile {
 public:
  explicit TableReader(const std::shared_ptr<File>& file)
      : file_(file), reader_(file), visited_(file->size().value_or(0) / kSurroundingBytes) {}

  LevelStatus Read(uint64_t offset, size_t count, Slice* result, char* scratch) const override {
    const uint64_t place = offset / kSurroundingBytes;
    if (place < visited_.size() && !visited_[place].exchange(true)) {
      std::ignore = file_->read(place * kSurroundingBytes, kSurroundingBytes);
    }
    return reader_.Read(offset, count, result, scratch);
  }

 private:
  static constexpr uint64_t kSurroundingBytes = 64 * kKiB;

  std::shared_ptr<File> file_;
  RandomReader reader_;
  mutable std::vector<std::atomic<bool>> visited_;
};

class SequentialReader final : public leveldb::SequentialFile {
 public:
  explicit SequentialReader(std::shared_ptr<File> file) : reader_(std::move(file)) {}

  LevelStatus Read(size_t count, Slice* result, char* scratch) override {
    LevelStatus status = reader_.Read(offset_, count, result, scratch);
    offset_ += result->size();
    return status;
  }

  LevelStatus Skip(uint64_t count) override {
    offset_ += count;
    return LevelStatus::OK();
  }

 private:
  RandomReader reader_;
  uint64_t offset_ = 0;
};

// Buffers past Flush, which LevelDB calls for every block: only what is synced must last. So a
// table is readable once closed, which is when LevelDB first reads it.
class Writer final : public leveldb::WritableFile {
 public:
  Writer(Disk& disk, std::shared_ptr<File> file) : disk_(disk), file_(std::move(file)) {}

  LevelStatus Append(const Slice& bytes) override {
    buffer_.append(bytes.data(), bytes.size());
    return buffer_.size() < 256 * kKiB ? LevelStatus::OK() : translate(drain());
  }
  LevelStatus Flush() override { return LevelStatus::OK(); }
  LevelStatus Close() override { return translate(drain()); }
  LevelStatus Sync() override { return translate(sync()); }

 private:
  Status drain() {
    TRY(file_->write(offset_, buffer_));
    offset_ += buffer_.size();
    buffer_.clear();
    return {};
  }

  Status sync() {
    TRY(drain());
    TRY(file_->sync());
    if (std::exchange(name_synced_, true)) return {};
    return disk_.sync_directory(parent_path(file_->name()));
  }

  Disk& disk_;
  std::shared_ptr<File> file_;
  std::string buffer_;
  uint64_t offset_ = 0;
  bool name_synced_ = false;
};

class SilentLogger final : public leveldb::Logger {
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

// LevelDB's interface hands objects over as raw pointers.
class DiskEnv final : public leveldb::EnvWrapper {
 public:
  explicit DiskEnv(Disk& disk) : EnvWrapper(leveldb::Env::Default()), disk_(disk) {}

  LevelStatus NewSequentialFile(const std::string& path, leveldb::SequentialFile** out) override {
    const auto file = disk_.open(path, OpenMode::kRead);
    *out = file ? new SequentialReader(*file) : nullptr;
    return translate(file);
  }

  LevelStatus NewRandomAccessFile(const std::string& path,
                                  leveldb::RandomAccessFile** out) override {
    const auto file = disk_.open(path, OpenMode::kRead);
    *out = file ? new TableReader(*file) : nullptr;
    return translate(file);
  }

  LevelStatus NewWritableFile(const std::string& path, leveldb::WritableFile** out) override {
    const auto file = disk_.open(path, OpenMode::kReplace);
    *out = file ? new Writer(disk_, *file) : nullptr;
    return translate(file);
  }

  LevelStatus NewAppendableFile(const std::string& path, leveldb::WritableFile** /*out*/) override {
    return LevelStatus::NotSupported(path);
  }

  bool FileExists(const std::string& path) override { return disk_.exists(path); }

  LevelStatus GetChildren(const std::string& directory, std::vector<std::string>* names) override {
    const auto entries = disk_.list(directory);
    names->clear();
    if (entries) std::ranges::transform(*entries, back_inserter(*names), &DirectoryEntry::name);
    return translate(entries);
  }

  LevelStatus GetFileSize(const std::string& path, uint64_t* size) override {
    const auto file = disk_.open(path, OpenMode::kRead);
    if (!file) return translate(file);
    const auto measured = (*file)->size();
    *size = measured.value_or(0);
    return translate(measured);
  }

  LevelStatus RemoveFile(const std::string& path) override { return translate(disk_.remove(path)); }
  LevelStatus RemoveDir(const std::string& path) override { return translate(disk_.remove(path)); }
  LevelStatus CreateDir(const std::string& path) override {
    return translate(disk_.make_directory(path));
  }

  LevelStatus RenameFile(const std::string& from, const std::string& to) override {
    const Status renamed = disk_.rename(from, to, /*replace=*/true);
    return translate(renamed ? disk_.sync_directory(parent_path(to)) : renamed);
  }

  // LevelDB's own thread does not outlive a fork, and a child would wait for it for ever.
  void Schedule(void (*work)(void*), void* argument) override { StartThread(work, argument); }

  LevelStatus LockFile(const std::string& /*path*/, leveldb::FileLock** lock) override {
    *lock = nullptr;
    return LevelStatus::OK();
  }
  LevelStatus UnlockFile(leveldb::FileLock* /*lock*/) override { return LevelStatus::OK(); }

  LevelStatus NewLogger(const std::string& /*path*/, leveldb::Logger** logger) override {
    *logger = new SilentLogger;
    return LevelStatus::OK();
  }

 private:
  Disk& disk_;
};

}  // namespace

std::unique_ptr<leveldb::Env> make_level_env(Disk& disk) { return std::make_unique<DiskEnv>(disk); }

}  // namespace packfs
