#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/clock.h"
#include "base/disk.h"
#include "packer/engine/storage/key_files.h"
#include "packer/engine/storage/settings.h"

namespace packfs {

// The right to write to a store, until it is destroyed or its process dies.
class StoreLock {
 public:
  explicit StoreLock(std::shared_ptr<File> file) : file_(std::move(file)) {}

  // Says who holds it, to whoever is refused.
  void describe(std::string_view holder);
  // From now on others wait for the lock instead of being refused.
  void announce_closing();
  int descriptor() const { return file_->descriptor(); }

 private:
  std::shared_ptr<File> file_;
};

// The directory of a local store, or the state directory of a remote one: the one place that knows
// its names.
class StoreDirectory {
 public:
  StoreDirectory(Disk& disk, std::string path) : disk_(&disk), path_(std::move(path)) {}

  Disk& disk() const { return *disk_; }
  const std::string& path() const { return path_; }
  static inline const std::string kSettingsName = "packfs.conf";
  std::string settings_path() const { return path_ + "/" + kSettingsName; }
  std::string log_path() const { return path_ + "/log"; }
  std::string index_path() const { return path_ + "/index"; }
  std::string content_index_path() const { return index_path() + "/contents"; }
  std::string lock_path() const { return path_ + "/lock"; }
  std::string lease_path() const { return path_ + "/remote"; }
  std::string cache_path() const { return path_ + "/cache"; }
  std::string scratch_path() const { return path_ + "/scratch"; }
  // What repair sets aside.
  static constexpr std::string_view kSalvage = "salvage";
  // The list of what the last import or verification failed on.
  static inline const std::string kFailures = "failures.txt";
  static constexpr std::string_view kControlSocket = "control";
  // Starts the name of a file that marks the directory until a first copy into it is complete.
  static constexpr std::string_view kUnfinishedCopy = "unfinished-copy-";

  bool is_store() const { return disk_->exists(settings_path()) || disk_->exists(spare_path()); }
  // Fails with EACCES, and says what to do, if this user may not enter the directory.
  Status check_entry() const;
  // Makes a store with an empty tree, unless this is one. Refuses a directory that holds anything
  // else, untouched. An interrupted call is finished by the next. With a key, it is encrypted.
  Status create_if_missing(Time now, const NewKey* key = nullptr) const;
  // The first and the last step of that. The caller of the last holds the lock.
  Status make_unused() const;
  Status initialize(Time now, const NewKey* key) const;
  // These four delete only files with names that packfs gives them.
  // The settings, timeline, log and index.
  Status clear_state() const;
  // Leaves an empty log. If it is interrupted, a log that was all sealed still opens.
  Status restart_log() const;
  Status clear_index() const;
  Status clear_content_index() const;
  // The index may be a link to another disk, but LevelDB would take any database there for its own.
  // So this marks an empty directory as ours, and fails for one that holds anything and is not.
  Status claim_index() const;
  // Writes commit 0 and an empty log, where there is neither.
  Status start_timeline(const SettingsFile& file, StoreKey::Pointer key, Time now) const;
  // Whether the log may have a record, for one who cannot read it.
  Result<bool> log_has_bytes() const;

  // Waits for a holder that is closing, and `patience` for any other: a daemon needs a moment to
  // learn that it was unmounted, and a killed one to die. Then fails with EBUSY and says who it is.
  Result<StoreLock> lock(std::string_view holder,
                         std::chrono::seconds patience = std::chrono::seconds(2)) const;

  // These two fail with ENOENT if it is no store. They turn to the spare if the file is damaged.
  Result<std::string> settings_text() const;
  Result<SettingsFile> read_settings() const;
  Status write_settings(std::string_view text) const;
  Status write_setting(std::string_view name, std::string_view value) const;
  // Brings the settings file and its spare into step, and returns whether the file was damaged.
  // That one is then kept beside it.
  Result<bool> mend_settings() const;

 private:
  std::string unfinished_path() const { return settings_path() + ".new"; }
  std::string spare_path() const { return settings_path() + ".spare"; }
  StorePlace place() const {
    return disk_->exists(lease_path()) ? StorePlace::kRemote : StorePlace::kLocal;
  }
  Status keep_spare(std::string_view text) const;
  Status check_unused() const;
  Status remove_files(const std::string& folder, bool (*is_ours)(std::string_view name)) const;
  Status check_no_unfinished_copy(int code) const;

  Disk* disk_;
  std::string path_;
};

}  // namespace packfs
