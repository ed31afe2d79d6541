#include "packer/history/remove.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/path_list.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> run_rm(Session& session) {
  const Arguments& arguments = session.arguments;
  const PathSet paths = TRY(listed_paths(session));
  if (paths.empty() && !arguments.has(kPathsFrom.name))
    return fail(kWrongUsage, "name a PATH to delete");
  const bool dry_run = arguments.has(kDryRun.name);
  const Progress progress = progress_on(session.console);
  const Removed removed =
      TRY(dry_run ? preview_removal(*session.volume.reader().view().table(), paths,
                                    arguments.has("-f"), progress)
                  : remove_paths(*TRY(session.writable()), paths, arguments.has("-f"), progress));
  return report(
      session,
      Json()
          .number("files", removed.files)
          .number("directories", removed.directories)
          .number("logical_bytes", removed.bytes),
      fmt::format("{} {} files ({}) and {} directories\n", dry_run ? "would delete" : "deleted",
                  removed.files, format_size(removed.bytes), removed.directories));
}

}  // namespace

Command rm_command() {
  using enum Parameter::Kind;
  return {.name = "rm",
          .summary = "Delete files and trees, with no mount; history keeps them as usual",
          .example = "packfs rm ./store logs/2024 notes.txt",
          .parameters = {kTarget,
                         {kSeveral, "PATH", "a file, or a directory with all that is in it"},
                         kPathsFrom,
                         {kFlag, "-f", "pass over paths that do not exist"},
                         {kFlag, "-r", "allowed out of habit; directories go without it too"},
                         kDryRun,
                         kJson},
          .on_store = run_rm,
          .around = with_paths_as_input};
}

}  // namespace packfs
