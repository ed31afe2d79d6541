#include "packer/engine/storage/store_directory.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/logging.h"
#include "base/process.h"
#include "base/random.h"
#include "index/tree/change.h"
#include "index/tree/commit_records.h"
#include "packer/engine/storage/log.h"
#include "packer/engine/storage/safeguards.h"
#include "packer/engine/storage/spare_settings.h"
#include "packer/engine/storage/timeline.h"
#include "packer/format/container_format.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kClosing = "closing";

bool is_of_level_db(std::string_view name) {
  const std::string_view suffix = name.substr(std::min(name.find('.'), name.size()));
  return name == "CURRENT" || name.starts_with("MANIFEST-") ||
         (parse_number(name.substr(0, name.find('.'))) &&
          (suffix == ".ldb" || suffix == ".log" || suffix == ".dbtmp"));
}

}  // namespace

// The text is a courtesy, which a full disk must not turn into a failure.
void StoreLock::describe(std::string_view holder) {
  std::ignore = file_->write(0, holder);
  std::ignore = file_->truncate(holder.size());
}

void StoreLock::announce_closing() { describe(kClosing); }

Result<StoreLock> StoreDirectory::lock(std::string_view holder,
                                       std::chrono::seconds patience) const {
  const auto file = TRY(disk_->open(lock_path(), OpenMode::kUpdate));
  auto deadline = std::chrono::steady_clock::now() + patience;
  while (!TRY(file->try_lock())) {
    const std::string other = TRY(file->read(0, 8 * kKiB));
    const auto now = std::chrono::steady_clock::now();
    if (other.starts_with(kClosing)) deadline = now + patience;
    if (now > deadline) {
      return fail(EBUSY, "{} is in use by {}; a store has one writer at a time", path_, other);
    }
    std::this_thread::sleep_for(5ms);
  }
  StoreLock held(file);
  held.describe(fmt::format("process {} ({})", public_pid(), holder));
  return held;
}

Status StoreDirectory::check_entry() const {
  if (access(path_.c_str(), X_OK) == 0 || errno != EACCES) return {};
  return fail(EACCES,
              "permission denied: you may not enter {}; run this as the store's owner, or as root",
              printable(path_));
}

Status StoreDirectory::check_no_unfinished_copy(int code) const {
  for (const DirectoryEntry& entry : disk_->list(path_).value_or(std::vector<DirectoryEntry>())) {
    if (!entry.name.starts_with(kUnfinishedCopy)) continue;
    return fail(
        code, "{} is an unfinished copy of a store; run the same 'packfs copy' again to finish it",
        path_);
  }
  return {};
}

Status StoreDirectory::check_unused() const {
  const auto entries = TRY(disk_->list(path_));
  if (disk_->exists(unfinished_path()) || is_store()) return {};
  TRY(check_no_unfinished_copy(ENOTEMPTY));
  for (const DirectoryEntry& entry : entries) {
    if (entry.name == "lost+found") continue;
    return fail(
        ENOTEMPTY,
        "{} is not a packfs store (it has no packfs.conf) and is not empty (it holds '{}'); "
        "name a new or empty directory",
        path_, printable(entry.name));
  }
  return {};
}

Status StoreDirectory::make_unused() const {
  if (const Status unused = check_unused(); !unused.failed_with(ENOENT)) TRY(unused);
  TRY(disk_->make_directory(path_));
  // Now, since nobody does it once this is a store. A parent that we may not read cannot be synced.
  const Status named = disk_->sync_directory(parent_path(path_));
  return named.failed_with(EACCES) ? Status() : named;
}

Status StoreDirectory::create_if_missing(Time now, const NewKey* key) const {
  if (is_store()) return {};
  TRY(make_unused());
  // Until it gets its final name, this file marks the directory as ours and as holding nothing.
  TRY(disk_->open(unfinished_path(), OpenMode::kUpdate));
  TRY(disk_->sync_directory(path_));
  const StoreLock held = TRY(lock("creating it"));
  return is_store() ? disk_->remove(unfinished_path()) : initialize(now, key);
}

Status StoreDirectory::remove_files(const std::string& folder,
                                    bool (*is_ours)(std::string_view name)) const {
  const auto entries = disk_->list(folder);
  if (entries.failed_with(ENOENT)) return {};
  for (const DirectoryEntry& entry : TRY(entries)) {
    if (is_ours(entry.name)) TRY(disk_->remove(folder + "/" + entry.name));
  }
  return disk_->sync_directory(folder);
}

Status StoreDirectory::restart_log() const {
  // The mark is emptied and not removed, since a store without one counts as damaged.
  TRY(Log::create(*disk_, log_path()));
  const std::string mark = fmt::format("{}/{}", log_path(), log_format::kMarkName);
  TRY(TRY(disk_->open(mark, OpenMode::kReplace))->sync());
  return remove_files(log_path(), [](std::string_view name) {
    return log_format::segment_start(name).has_value();
  });
}

Result<bool> StoreDirectory::log_has_bytes() const {
  for (const DirectoryEntry& entry : TRY(disk_->list(log_path()))) {
    if (log_format::segment_start(entry.name) && entry.size > 0) return true;
  }
  return false;
}

Status StoreDirectory::claim_index() const {
  const std::string mark = index_path() + "/packfs-index";
  if (!disk_->is_link(index_path()) || disk_->exists(mark)) return {};
  for (const DirectoryEntry& entry : TRY(disk_->list(index_path()))) {
    if (entry.name == "lost+found") continue;
    return fail(ENOTEMPTY,
                "{} is a link to a directory that holds other files, such as '{}'; remove the "
                "link, or point it to an empty directory",
                index_path(), printable(entry.name));
  }
  TRY(disk_->open(mark, OpenMode::kUpdate));
  return disk_->sync_directory(index_path());
}

Status StoreDirectory::clear_index() const {
  TRY(claim_index());
  return remove_files(index_path(), is_of_level_db);
}

Status StoreDirectory::clear_content_index() const {
  return remove_files(content_index_path(), is_of_level_db);
}

Status StoreDirectory::clear_state() const {
  TRY(disk_->remove(spare_path()));
  TRY(disk_->sync_directory(path_));
  TRY(disk_->remove(settings_path()));
  TRY(disk_->sync_directory(path_));
  for (const std::string& top : {path_ + "/" + ParityStore::kFolder, path_}) {
    TRY(remove_files(top + "/" + run_format::kFolder, [](std::string_view name) {
      return run_format::parse_name(name).has_value();
    }));
    TRY(remove_files(top + "/" + container_format::kLeafFolder, [](std::string_view name) {
      return container_format::parse_name(name).has_value();
    }));
  }
  TRY(restart_log());
  TRY(clear_content_index());
  return clear_index();
}

Status StoreDirectory::initialize(Time now, const NewKey* key) const {
  const auto settings = TRY(disk_->open(unfinished_path(), OpenMode::kUpdate));

  LocalStore store(*disk_, path_);
  for (const std::string& name : run_format::object_names({})) {
    if (store.open(name)) TRY(store.remove(name));
  }
  std::string text = new_settings_file(random_number());
  if (key != nullptr) text = with_key_id(text, key->key->id());
  const SettingsFile file = TRY(parse_settings_file(text, place()));
  TRY(write_key_files(*Safeguards(*this, file).places().front().parity,
                      key != nullptr ? key->files : KeyFiles()));
  TRY(start_timeline(file, key != nullptr ? key->key : nullptr, now));
  TRY(settings->truncate(0));
  TRY(settings->write(0, text));
  TRY(settings->sync());
  TRY(disk_->rename(unfinished_path(), settings_path(), /*replace=*/false));
  return disk_->sync_directory(path_);
}

Status StoreDirectory::start_timeline(const SettingsFile& file, StoreKey::Pointer key,
                                      Time now) const {
  const uint64_t store_id = file.store_id;
  const Head head{.store_id = store_id,
                  .commit = {.hash = checksum(encode(now), store_id), .time = now}};
  Overlay state(std::make_shared<Timeline>(Timeline::Runs()));
  make_root(state, now, geteuid(), getegid());
  state.put(std::string(keys::kHead), encode(head));
  state.put(commit_key(0), encode(head.commit));
  TRY(Log::create(*disk_, log_path()));
  const Safeguards safeguards(*this, file, std::move(key));
  TRY(Run::write(*safeguards.local(), {.store_id = store_id, .hash = head.commit.hash},
                 *state.seek({}, {}), std::make_shared<RunCache>(0)));
  return {};
}

Result<std::string> StoreDirectory::settings_text() const {
  auto text = disk_->read_file(settings_path());
  if (const auto spare = SpareSettings::read(*disk_, spare_path());
      spare && (text ? spare->shows_damage(*text, disk_->last_written(settings_path()))
                     : text.failed_with(ENOENT) || text.failed_with(EIO))) {
    return spare->text;
  }
  if (!text.failed_with(ENOENT) && !text.failed_with(ENOTDIR)) return text;
  TRY(check_no_unfinished_copy(ENOENT));
  return fail(ENOENT, "{} is neither a packfs store nor a packfs mount", path_);
}

Result<SettingsFile> StoreDirectory::read_settings() const {
  auto file = parse_settings_file(TRY(settings_text()), place());
  if (!file) return fail(file.error().code, "{}: {}", settings_path(), file.error().message);
  return file;
}

Status StoreDirectory::keep_spare(std::string_view text) const {
  // A release that reads only format 1 would let it go stale.
  if (const auto file = parse_settings_file(text); !file || file->settings.format < 2) return {};
  const SpareSettings spare{std::string(text), disk_->last_written(settings_path())};
  if (SpareSettings::read(*disk_, spare_path()) == spare) return {};
  return spare.write(*disk_, spare_path());
}

Status StoreDirectory::write_settings(std::string_view text) const {
  // The old spare could take a change within one tick of the clock for damage.
  TRY(disk_->remove(spare_path()));
  TRY(disk_->replace_file(settings_path(), text));
  log_failure(keep_spare(text));
  return {};
}

Status StoreDirectory::write_setting(std::string_view name, std::string_view value) const {
  TRY(mend_settings());
  return write_settings(edit_settings_file(TRY(settings_text()), name, value));
}

Result<bool> StoreDirectory::mend_settings() const {
  const auto found = disk_->read_file(settings_path());
  const std::string text = TRY(settings_text());
  if (found != text) {
    if (found) TRY(disk_->replace_file(settings_path() + ".damaged", *found));
    TRY(disk_->replace_file(settings_path(), text));
  }
  log_failure(keep_spare(text));
  return found != text;
}

}  // namespace packfs
