#include "packer/upkeep/clean.h"

#include "packer/jobs/job.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Status remove_leftovers_of_jobs(WritableVolume& volume, Console& console) {
  const auto lock = TRY(volume.maintainer().take(progress_on(console)));
  const auto running = sweep_jobs(volume);
  // All else works while a remote store does not answer.
  if (!running) console.complain("warning: cannot look after jobs: " + running.error().message);
  for (const RunningJob& job : running.value_or(std::vector<RunningJob>())) {
    console.complain(
        fmt::format("kept what the job {:016x} has written; it was last heard of at {}, and "
                    "'packfs job abort' ends it",
                    job.id, format_time(job.last_heard)));
  }
  return {};
}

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
  if (!dry_run) TRY(remove_leftovers_of_jobs(*TRY(session.writable()), session.console));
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
