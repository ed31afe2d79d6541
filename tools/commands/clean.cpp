#include "packer/upkeep/clean.h"

#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> run_clean(Session& session) {
  const Settings settings = session.volume.settings();
  Retention retention{settings.keep_seconds, settings.keep_commits};
  if (session.arguments.has("--keep")) {
    retention = {TRY(as_usage(parse_unambiguous_duration(session.arguments.get("--keep"))))};
  }
  const bool dry_run = session.arguments.has(kDryRun.name);
  const Progress progress = progress_on(session.console);
  const CleanReport done = TRY(dry_run ? preview_cleaning(session.volume, retention, progress)
                                       : clean(*TRY(session.writable()), retention, progress));
  return report(
      session, Json().number("records", done.records).number("logical_bytes", done.bytes),
      fmt::format("{} {} old records, which held {} of file data\n",
                  dry_run ? "would drop" : "dropped", done.records, format_size(done.bytes)));
}

}  // namespace

Command clean_command() {
  return {.name = "clean",
          .summary = "Drop old history, and delete what nothing needs any more",
          .example = "packfs clean ./landing --keep 2h",
          .parameters = {kTarget,
                         {Parameter::Kind::kOption, "--keep",
                          "how much history to keep, in place of the settings", "DURATION"},
                         kDryRun,
                         kJson},
          .on_store = run_clean};
}

}  // namespace packfs
