#include "tools/command.h"

#include "fusefs/mountpoint.h"
#include "packer/remote/remote_store.h"
#include "packer/volume/tenure.h"

namespace packfs {

std::vector<std::string> Arguments::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const Given& each : given) {
    if (each.name == name) values.push_back(each.value);
  }
  return values;
}

std::string Arguments::get(std::string_view name) const {
  return has(name) ? all(name).back() : "";
}

Result<std::string> Session::path(std::string_view argument) const {
  const std::string typed = arguments.get(argument);
  std::string_view rest = typed;
  if (daemon != nullptr && is_within(rest, daemon->mountpoint)) {
    rest.remove_prefix(daemon->mountpoint.size());
  }
  return path_in_tree(rest);
}

Result<std::string> path_in_tree(std::string_view typed) {
  std::string path;
  for (const std::string_view name : split(typed, '/')) {
    if (name == "..") return fail(kWrongUsage, "PATH is a path within the store, without '..'");
    if (name != ".") path = join_path(path, name);
  }
  return path;
}

Progress progress_on(Console& console) {
  using std::chrono::steady_clock;
  return [&console, shown = steady_clock::now(), began = steady_clock::now(),
          current = std::string(), done_before = uint64_t{0}](std::string_view stage, uint64_t done,
                                                              uint64_t total) mutable -> Status {
    if (steady_clock::now() - shown < std::chrono::milliseconds(100)) return {};
    shown = steady_clock::now();
    std::string line(stage);
    if (done > 0) line += ": " + format_size(done);
    if (total > 0 && done > 0) line += " of " + format_size(std::max(done, total));
    if (stage != current || done < done_before) {
      current = stage;
      began = shown;
      done_before = done;
    }
    const double seconds = std::chrono::duration<double>(shown - began).count();
    if (seconds >= 1 && done > done_before) {
      const double rate = static_cast<double>(done - done_before) / seconds;
      line += fmt::format(", {}/s", format_size(static_cast<uint64_t>(rate)));
      const auto left = static_cast<uint64_t>(static_cast<double>(total - done) / rate);
      if (total > done)
        line += fmt::format(", {}:{:02}:{:02} left", left / kHour, left / kMinute % 60, left % 60);
    }
    console.show_progress(line);
    if (console.interrupted()) return fail(ECANCELED, "interrupted; the store is sound");
    return {};
  };
}

Result<int> close_after(Volume& volume, const Result<int>& outcome, Console& console) {
  const Status closed = volume.close();
  if (closed) return outcome;
  if (!outcome) console.complain(outcome.error().message);
  return fail(closed.error());
}

Result<std::string> store_of(const std::string& target) {
  if (is_url(target)) {
    const std::string url = TRY(as_usage(canonical_url(target)));
    const std::string place = TRY(place_of(url));
    for (const Mounted& mount : all_mounts()) {
      const auto tenure = Tenure::read(StoreDirectory(system_disk(), mount.store));
      if (!mount.read_only && tenure && *tenure && (*tenure)->place == place) return mount.store;
    }
    return url;
  }
  const std::string path = TRY(canonical_path(target));
  const auto mount = find_mount(path);
  return mount ? mount->store : path;
}

}  // namespace packfs
