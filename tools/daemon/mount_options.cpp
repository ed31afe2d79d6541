#include "tools/daemon/mount_options.h"

#include <algorithm>
#include <filesystem>

#include "fusefs/mounts/mountpoint.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/writer_lease.h"
#include "tools/daemon/metrics.h"

namespace packfs {
namespace {

const std::vector<std::string_view> kOwnOptions = split(
    "ro rw dirsync guard placeholder metrics follow take-over as-of= log= log-level= state= "
    "identity= passphrase-file=",
    ' ');
const std::vector<std::string_view> kForKernel =
    split("allow_other dev nodev suid nosuid exec noexec sync async", ' ');
// True of every mount, or meant for mount(8).
const std::vector<std::string_view> kWithoutEffect = split(
    "default_permissions atime noatime diratime nodiratime relatime norelatime lazytime nolazytime "
    "defaults auto noauto nofail _netdev user users nouser owner group comment",
    ' ');

bool is_among(const std::vector<std::string_view>& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

Failure unknown_option(std::string_view name) {
  std::vector<std::string_view> names;
  for (const std::string_view own : kOwnOptions) names.push_back(own.substr(0, own.find('=')));
  std::ranges::copy(kForKernel, back_inserter(names));
  std::ranges::copy(kWithoutEffect, back_inserter(names));
  std::ranges::transform(all_settings(), back_inserter(names), &Setting::name);
  if (is_among(names, name)) return fail(EINVAL, "the mount option '{}' has the wrong form", name);
  return fail(EINVAL, "there is no mount option '{}'{}", printable(name), suggestion(name, names));
}

struct Orders {
  std::vector<std::string> lists;
  std::string store, url, state_directory, mountpoint, log_file;
  bool foreground = false;
  Trailing<std::string> store_key;
  PACKFS_FIELDS(lists, store, url, state_directory, mountpoint, log_file, foreground, store_key)
};

}  // namespace

Status MountOptions::add(std::string_view list) {
  lists.emplace_back(list);
  for (const std::string_view untrimmed : split(list, ',')) {
    const std::string_view option = trim(untrimmed);
    const std::string_view name = option.substr(0, option.find('='));
    const bool has_value = name.size() < option.size();
    const std::string_view value = option.substr(name.size() + (has_value ? 1 : 0));
    if (option == "ro" || option == "rw") {
      read_only = option == "ro";
    } else if (is_among(kForKernel, option)) {
      kernel_options.emplace_back(option);
    } else if (name == "as-of" && !value.empty()) {
      as_of = value;
    } else if (name == "log" && !value.empty()) {
      std::error_code ignored;
      log_file = std::filesystem::absolute(value, ignored);
    } else if (name == "state" && !value.empty()) {
      remote.state_directory = TRY(canonical_path(std::string(value)));
    } else if (name == "identity" && !value.empty()) {
      identity_files.emplace_back(value);
    } else if (name == "passphrase-file" && !value.empty()) {
      passphrase_files.emplace_back(value);
    } else if (option == "dirsync") {
      syncs_names = true;
    } else if (option == "take-over") {
      remote.take_over = true;
    } else if (name == "follow") {
      follow_seconds = has_value ? std::max<uint64_t>(1, TRY(parse_duration(value))) : 2;
    } else if (name == "log-level") {
      log_level = TRY(parse_log_level(value));
    } else if (name == "metrics") {
      metrics_address = TRY(parse_metrics_address(value));
    } else if (option == "guard" || option == "placeholder") {
      guard = true;
      placeholder |= option == "placeholder";
    } else if (option == "remount") {
      return fail(EINVAL, "a mount's options cannot change; unmount it, or use 'packfs config'");
    } else if (const auto setting = find_setting(name); setting && has_value) {
      Settings trial;
      TRY((*setting)->set(trial, value));
      volume.overrides.emplace_back(name, value);
    } else if (!is_among(kWithoutEffect, name) && !option.starts_with("x-")) {
      return unknown_option(name);
    }
  }
  if (!as_of.empty() && follow_seconds > 0)
    return fail(EINVAL, "as-of and follow exclude each other");
  if (!as_of.empty() || follow_seconds > 0) read_only = volume.committed_only = true;
  return {};
}

Status MountOptions::set_store(const std::string& typed) {
  if (remote.take_over && read_only) return fail(EINVAL, "only a writer can take over");
  if (!is_url(typed)) {
    store = TRY(canonical_path(typed));
    if (!remote.state_directory.empty())
      return fail(EINVAL, "the mount option 'state' is for a store at a URL");
    return {};
  }
  url = TRY(canonical_url(typed));
  if (remote.state_directory.empty())
    remote.state_directory = TRY(canonical_path(TRY(default_state_directory(url))));
  store = read_only ? url : remote.state_directory;
  return {};
}

std::string MountOptions::to_orders() const {
  Orders orders{lists, store, url, remote.state_directory, mountpoint, log_file, foreground};
  if (key) orders.store_key = key->identity().text();
  return encode(orders);
}

Result<MountOptions> MountOptions::from_orders(std::string_view orders) {
  const Orders given = TRY(decode<Orders>(orders));
  MountOptions options;
  for (const std::string& list : given.lists) TRY(options.add(list));
  options.store = given.store;
  options.url = given.url;
  options.remote.state_directory = given.state_directory;
  options.mountpoint = given.mountpoint;
  options.log_file = given.log_file;
  options.foreground = given.foreground;
  if (given.store_key)
    options.key =
        std::make_shared<const StoreKey>(TRY(age::Identity::parse_all(*given.store_key)).front());
  return options;
}

std::vector<std::string> mount_option_names() {
  std::vector<std::string> names(kOwnOptions.begin(), kOwnOptions.end());
  names.insert(names.end(), kForKernel.begin(), kForKernel.end());
  for (const Setting& setting : all_settings()) names.push_back(fmt::format("{}=", setting.name));
  return names;
}

}  // namespace packfs
