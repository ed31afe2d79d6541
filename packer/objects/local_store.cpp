#include "packer/objects/local_store.h"

#include "base/logging.h"
#include "base/text.h"

namespace packfs {
namespace {

constexpr std::string_view kUnfinished = ".tmp";

class LocalUpload final : public Upload {
 public:
  LocalUpload(Disk& disk, std::shared_ptr<File> file, std::string path, bool replaces)
      : disk_(disk), file_(std::move(file)), path_(std::move(path)), replaces_(replaces) {}
  ~LocalUpload() override {
    if (!renamed_) log_failure(disk_.remove(file_->name()));
  }

  Status append(std::string_view bytes) override {
    buffer_ += bytes;
    return buffer_.size() < kMiB ? Status() : drain();
  }

  Status finish() override {
    TRY(drain());
    TRY(file_->sync());
    TRY(disk_.rename(file_->name(), path_, replaces_));
    renamed_ = true;
    return disk_.sync_directory(parent_path(path_));
  }

 private:
  Status drain() {
    TRY(file_->write(offset_, buffer_));
    file_->start_writing(offset_, buffer_.size());
    offset_ += buffer_.size();
    buffer_.clear();
    return {};
  }

  Disk& disk_;
  std::shared_ptr<File> file_;
  std::string path_;
  const bool replaces_;
  std::string buffer_;
  uint64_t offset_ = 0;
  bool renamed_ = false;
};

}  // namespace

Result<std::unique_ptr<Upload>> LocalStore::create(const std::string& name) {
  return start_upload(name, /*replaces=*/false);
}

Status LocalStore::replace(const std::string& name, const Readable& bytes) {
  return upload_all(bytes, *TRY(start_upload(name, /*replaces=*/true)));
}

Result<std::unique_ptr<Upload>> LocalStore::start_upload(const std::string& name, bool replaces) {
  const std::string temporary = path(name).append(kUnfinished);
  auto file = disk_.open(temporary, OpenMode::kReplace);
  if (file.failed_with(ENOENT)) {
    for (size_t end = 0; (end = name.find('/', end + 1)) != std::string::npos;) {
      TRY(disk_.make_subdirectory(path(name.substr(0, end))));
      TRY(disk_.sync_directory(parent_path(path(name.substr(0, end)))));
    }
    file = disk_.open(temporary, OpenMode::kReplace);
  }
  return std::make_unique<LocalUpload>(disk_, TRY(file), path(name), replaces);
}

Result<std::shared_ptr<const Readable>> LocalStore::open(const std::string& name) {
  return std::shared_ptr<const Readable>(TRY(disk_.open(path(name), OpenMode::kRead)));
}

Result<std::vector<DirectoryEntry>> LocalStore::list(const std::string& folder) {
  auto entries = disk_.list(path(folder));
  if (entries.failed_with(ENOENT)) return std::vector<DirectoryEntry>();
  if (entries)
    std::erase_if(*entries, [](auto& entry) { return entry.name.ends_with(kUnfinished); });
  return entries;
}

Status LocalStore::remove(const std::string& name) {
  TRY(disk_.remove(path(name)));
  const Status synced = disk_.sync_directory(parent_path(path(name)));
  return synced.failed_with(ENOENT) ? Status() : synced;
}

// A killed writer may have named an object or the folder itself without a sync, hence these.
Status LocalStore::remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) {
  const auto entries = disk_.list(path(folder));
  if (entries.failed_with(ENOENT)) return {};
  // Behind a link there may be files of others. Our objects' names start with ten digits.
  const bool shared = disk_.is_link(path(folder));
  for (const DirectoryEntry& entry : TRY(entries)) {
    if (entry.name.ends_with(kUnfinished) && chooses(entry.name) &&
        (!shared || parse_number(entry.name.substr(0, 10))))
      TRY(disk_.remove(path(folder + "/" + entry.name)));
  }
  TRY(disk_.sync_directory(path(folder)));
  return disk_.sync_directory(parent_path(path(folder)));
}

}  // namespace packfs
