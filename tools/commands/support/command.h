#pragma once

// A subcommand is data: the parser, the help and the daemon all work from it.

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/arguments.h"
#include "tools/cli/output.h"
#include "tools/client/target.h"
#include "tools/daemon/daemon.h"

namespace packfs {

// An open store, and the way to the user.
struct Session {
  Volume& volume;
  Console& console;
  const Arguments& arguments;
  const Daemon* daemon = nullptr;  // null unless it runs in one

  // Fails with EROFS if the store was opened for reading only.
  Result<WritableVolume*> writable() const;
  // An argument as a path in the tree. It may also start with the mountpoint.
  Result<std::string> path(std::string_view argument = "PATH") const {
    return in_tree(arguments.get(argument));
  }
  Result<std::string> in_tree(std::string_view typed) const;
};

enum class Access : uint8_t { kReadCommitted, kRead, kWrite, kCreate };

using Runner = std::function<Result<int>(const Arguments&, Console&)>;

// The runners return the exit status.
struct Command {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Parameter> parameters;
  // Runs on the store that TARGET names: in its daemon, or else here.
  Result<int> (*on_store)(Session&) = nullptr;
  // How on_store opens a store that has no daemon. With --dry-run it only reads.
  Access (*access)(const Arguments&) = [](const Arguments&) { return Access::kWrite; };
  // If there is one, it runs whenever no daemon does the work.
  Result<int> (*alone)(const Arguments&, Console&) = nullptr;
  // If there is one, it runs as the user, and has the above run as often as it likes.
  Result<int> (*around)(const Arguments&, Console&, const Runner&) = nullptr;
  bool open_to_feed_group = false;
};

inline constexpr std::string_view kWhenHelp =
    "a commit number, a snapshot, a date and time, or '2h ago'";

inline const Parameter kTarget{Parameter::Kind::kRequired, "TARGET",
                               "a store's directory or URL, or where it is mounted"};
inline const Parameter kDryRun{Parameter::Kind::kFlag, "--dry-run",
                               "show what would happen, and change nothing"};

// Closes a volume that a command has opened, and adds a failure of that to the command's outcome.
Result<int> close_after(WritableVolume& volume, const Result<int>& outcome, Console& console);

// A reader of committed state. A state directory may have commits that other machines cannot read
// yet, so its URL is asked.
Result<std::unique_ptr<Volume>> open_as_others_see_it(const std::string& store,
                                                      const Overrides& overrides = {});

}  // namespace packfs
