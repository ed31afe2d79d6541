#include "tools/commands/support/command.h"

#include "fusefs/mounts/mountpoint.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/writer_lease.h"

namespace packfs {

Result<WritableVolume*> Session::writable() const {
  if (WritableVolume* found = as_writable(volume)) return found;
  return fail(EROFS, "{} is open read-only", volume.directory().path());
}

Result<std::string> Session::in_tree(std::string_view typed) const {
  if (daemon != nullptr && is_within(typed, daemon->mountpoint))
    typed.remove_prefix(daemon->mountpoint.size());
  return path_in_tree(typed);
}

Result<int> close_after(WritableVolume& volume, const Result<int>& outcome, Console& console) {
  const Status closed = volume.close();
  if (closed) return outcome;
  if (!outcome) console.complain(outcome.error().message);
  return fail(closed.error());
}

Result<std::unique_ptr<Volume>> open_as_others_see_it(const std::string& store,
                                                      const Overrides& overrides) {
  const VolumeOptions options{.overrides = overrides, .committed_only = true};
  auto volume = TRY(open_reader(store, options));
  if (volume->url().empty() || volume->url() == store) return volume;
  return open_reader(volume->url(), options);
}

}  // namespace packfs
