#pragma once

// A subcommand is data: the parser, the help and the daemon all work from it.

#include <optional>
#include <string>
#include <vector>

#include "fusefs/daemon.h"

namespace packfs {

// The code of an error that is the user's wrong usage, for exit status 2.
inline constexpr int kWrongUsage = -1;

template <class T>
Result<T> as_usage(Result<T> result) {
  if (result.failed_with(EINVAL)) result.error().code = kWrongUsage;
  return result;
}

struct Parameter {
  enum class Kind : uint8_t { kRequired, kOptional, kFlag, kOption };

  Kind kind;
  std::string name;  // "TARGET", "--json" or "-f"
  std::string help;
  std::string value_name;      // of an option
  bool is_local_path = false;  // then it is made absolute, as the daemon is elsewhere
};

struct Arguments {
  struct Given {
    std::string name, value;
    PACKFS_FIELDS(name, value)
  };

  std::string command;
  std::vector<Given> given;
  PACKFS_FIELDS(command, given)

  bool has(std::string_view name) const { return !all(name).empty(); }
  // The last value given; "" if none was.
  std::string get(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;
};

// An open store, and the way to the user.
struct Session {
  Volume& volume;
  Console& console;
  const Arguments& arguments;
  const Daemon* daemon = nullptr;  // null unless it runs in one

  // An argument as a path in the tree. It may also start with the mountpoint.
  Result<std::string> path(std::string_view argument = "PATH") const;
};

// Without ".", and with no slash too many.
Result<std::string> path_in_tree(std::string_view typed);

// Shows progress a few times a second, and fails with ECANCELED after Ctrl-C.
Progress progress_on(Console& console);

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
inline const Parameter kJson{Parameter::Kind::kFlag, "--json", "report as JSON"};
inline const Parameter kDryRun{Parameter::Kind::kFlag, "--dry-run",
                               "show what would happen, and change nothing"};

// Closes a volume that a command has opened, and adds a failure of that to the command's outcome.
Result<int> close_after(Volume& volume, const Result<int>& outcome, Console& console);

// The store that a TARGET names, as a canonical path or URL. For a remote store that is mounted
// here by its writer, that is the state directory.
Result<std::string> store_of(const std::string& target);

}  // namespace packfs
