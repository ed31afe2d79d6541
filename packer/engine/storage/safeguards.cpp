#include "packer/engine/storage/safeguards.h"

#include "base/calendar.h"
#include "base/logging.h"
#include "packer/format/container_format.h"
#include "packer/format/job_names.h"
#include "packer/format/run_format.h"
#include "packer/objects/encryption/encrypted_store.h"

namespace packfs {
namespace {

std::string mended_text(const std::string& name, uint64_t bytes) {
  return fmt::format("parity mended {} of {} on {}", format_size(bytes), printable(name),
                     format_time(system_time()));
}

}  // namespace

Safeguards::Safeguards(const StoreDirectory& directory, const SettingsFile& file,
                       StoreKey::Pointer key)
    : store_id_(file.store_id),
      key_id_(file.key_id),
      key_(std::move(key)),
      first_percent_(file.settings.parity()),
      files_(std::make_shared<LocalStore>(directory.disk(), directory.path())),
      healing_(directory.disk(), directory.path(), Notes::kHealing),
      healed_(directory.disk(), directory.path(), Notes::kHealed) {
  around(files_);
}

std::shared_ptr<ObjectStore> Safeguards::around(std::shared_ptr<ObjectStore> stored) {
  const auto note = [this](const std::string& name, uint64_t bytes) {
    const std::string text = mended_text(name, bytes);
    if (healing_.add(name, text)) log_warning(text + "; the disk may be failing");
  };
  // A server is not asked about parity that it has no reason to have.
  if (!places_.empty() && first_percent_ == 0) cared_at_ = 0;
  std::vector folders{container_format::kFolder, container_format::kLeafFolder,
                      run_format::kFolder};
  ParityStore::Options options{folders, store_id_, first_percent_, note};
  if (is_encrypted()) options.folders.push_back(kKeyFolder);
  const auto parity = std::make_shared<ParityStore>(std::move(stored), std::move(options));
  if (!is_encrypted()) return places_.emplace_back(Guarded{parity, parity}).objects;
  folders.emplace_back(kJobFolder);
  folders.emplace_back(StoreDirectory::kSalvage);
  return places_.emplace_back(Guarded{with_encryption(parity, key_, folders), parity}).objects;
}

Status Safeguards::unlock(Keyring& keyring, const std::string& name) {
  if (!is_encrypted()) return {};
  std::vector<Keyring::ReadKeyFiles> readers;
  for (const Guarded& place : places_)
    readers.emplace_back([&] { return read_key_files(*place.parity); });
  key_ = TRY(keyring.unlock(name, key_id_, readers));
  return {};
}

Status Safeguards::tend_key_files() {
  ParityStore& stored = *places_.front().parity;
  if (!is_encrypted() || stored.percent() == 0) return {};
  const std::lock_guard lock(replacing_);
  for (const auto& [key_name, right] : TRY(read_key_files(stored))) {
    const std::string name = key_object(key_name);
    if (TRY(stored.is_protected(name))) continue;
    if (TRY(files_->open(name))->read(0, right.size() + 1) != right) {
      const uint64_t bytes =
          TRY(stored.heal(name, [&](const Readable& mended) { return replace(name, mended); }));
      note_mended(name, bytes);
    }
    TRY(stored.protect(name));
  }
  return {};
}

void Safeguards::set_parity(uint64_t percent) {
  if (places_.front().parity->percent() == percent) return;
  for (const Guarded& place : places_) place.parity->set_percent(percent);
  put_care_off();
}

bool Safeguards::parity_needs_care() {
  uint64_t failures = 0;
  for (const Guarded& place : places_) failures += place.parity->failures();
  return cared_at_.exchange(failures) != failures;
}

void Safeguards::note_healed(const std::string& name, const std::string& text) {
  // A failing disk must not be filled with them.
  constexpr size_t kMostNotes = 100;
  healed_.remove(name);
  if (const auto earlier = healed(); earlier.size() >= kMostNotes)
    healed_.remove(earlier.begin()->first);
  healed_.add(name, text);
  healing_.remove(name);
  const std::lock_guard lock(mutex_);
  newly_healed_[name] = text;
}

void Safeguards::note_mended(const std::string& name, uint64_t bytes) {
  const std::string text = mended_text(name, bytes);
  log_warning(text + "; the disk may be failing");
  note_healed(name, text);
}

void Safeguards::give_up_healing(const std::string& name, std::string_view cause) {
  log_error(cause);
  healing_.remove(name);
}

std::map<std::string, std::string> Safeguards::take_newly_healed() {
  const std::lock_guard lock(mutex_);
  return std::exchange(newly_healed_, {});
}

Status Safeguards::replace_healing() {
  if (places_.size() > 1) return {};
  const std::lock_guard lock(replacing_);
  for (const auto& note : healing()) {
    const std::string& name = note.first;
    const auto wrong_bytes = places_.front().parity->heal(
        name, [&](const Readable& right) { return replace(name, right); });
    if (wrong_bytes.failed_with(kDamaged) || wrong_bytes.failed_with(ENODATA)) {
      give_up_healing(name, wrong_bytes.error().message);
      continue;
    }
    if (!wrong_bytes.failed_with(ENOENT) && TRY(wrong_bytes) > 0) log_info("replaced " + name);
    note_healed(name, note.second);
  }
  return {};
}

}  // namespace packfs
