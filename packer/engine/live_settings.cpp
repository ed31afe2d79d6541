#include "packer/engine/live_settings.h"

namespace packfs {

Result<Settings> with_overrides(Settings settings, const Overrides& overrides) {
  for (const auto& [name, value] : overrides) TRY(TRY(find_setting(name))->set(settings, value));
  return settings;
}

Settings LiveSettings::configured() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

Settings LiveSettings::current() const {
  Settings settings = configured();
  settings.block_bytes = space_.container_bytes(settings.block_bytes);
  return settings;
}

uint64_t LiveSettings::get(uint64_t Settings::*field) const {
  const std::lock_guard lock(mutex_);
  return settings_.*field;
}

Status LiveSettings::change(const StoreDirectory& directory, std::string_view name,
                            std::string_view value) {
  const Setting& setting = *TRY(find_setting(name));
  const std::lock_guard lock(mutex_);
  Settings changed = settings_;
  TRY(setting.set(changed, value));
  // A release that reads only format 1 would refuse the line.
  if (changed.format < 2 && !setting.new_in_format_2.empty()) {
    return fail(EINVAL, "a store of format 1 has no {}; run 'packfs upgrade' first",
                setting.new_in_format_2);
  }
  TRY(directory.write_setting(name, setting.get(changed)));
  settings_ = changed;
  return {};
}

Status LiveSettings::upgrade(const StoreDirectory& directory) {
  const std::lock_guard lock(mutex_);
  if (settings_.format == kNewestFormat) return {};
  TRY(directory.write_setting("format", std::to_string(kNewestFormat)));
  settings_.format = kNewestFormat;
  return {};
}

Result<bool> LiveSettings::mend(const StoreDirectory& directory) {
  const std::lock_guard lock(mutex_);
  return directory.mend_settings();
}

}  // namespace packfs
