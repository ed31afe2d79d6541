#include "fusefs/mountpoint.h"
#include "tools/commands/commands.h"

namespace packfs {
namespace {

Result<int> run_mount(const Arguments& arguments, Console& /*console*/) {
  MountOptions options;
  options.mountpoint = TRY(canonical_path(arguments.get("DIR")));
  options.foreground = arguments.has("-f");
  for (const std::string& list : arguments.all("-o")) TRY(as_usage(options.add(list)));
  TRY(as_usage(options.set_store(arguments.get("STORE"))));
  TRY(run_daemon(options, run_request));
  return 0;
}

}  // namespace

Command mount_command() {
  using enum Parameter::Kind;
  return {.name = "mount",
          .summary = "Mount a store, creating it if it is missing or empty",
          .example = "packfs mount ./store ./landing -o seal-age=10s",
          .parameters = {{kRequired, "STORE",
                          "the directory, s3:// or webhdfs:// URL that holds the containers"},
                         {kRequired, "DIR", "an empty directory, where the files will appear"},
                         {kFlag, "-f", "stay in the foreground"},
                         {kOption, "-o",
                          "ro, follow, as-of=WHEN, state=DIR, take-over, allow_other, guard, "
                          "placeholder, log=FILE, log-level=LEVEL, "
                          "metrics[=[ADDRESS:]PORT], or any SETTING=VALUE",
                          "OPTIONS"}},
          .alone = run_mount};
}

}  // namespace packfs
