#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Status upgrade_and_send(WritableVolume& volume, const Progress& progress) {
  TRY(volume.upgrade());
  // Also when nothing has changed, since an earlier upgrade may have stopped here.
  Status sent = volume.replication().flush(progress);
  if (sent || sent.failed_with(ECANCELED)) return sent;
  return fail(sent.error().code, "{}; the upgrade has not reached {} yet, so run it again",
              sent.error().message, volume.url());
}

Result<int> run_upgrade(Session& session) {
  const uint64_t before = session.volume.live_settings().get(&Settings::format);
  const bool dry_run = session.arguments.has(kDryRun.name);
  if (!dry_run) TRY(upgrade_and_send(*TRY(session.writable()), progress_on(session.console)));

  std::string text = fmt::format("the store has format {} already\n", before);
  if (before != kNewestFormat) {
    text = fmt::format(
        "the store {} from format {} to format {}\n"
        "releases that know only format {} {} refuse it, and there is no way back\n"
        "next, 'packfs compact {} --full' converts the files that it has so far\n",
        dry_run ? "would go" : "went", before, kNewestFormat, before, dry_run ? "would" : "will",
        printable(session.arguments.get(kTarget.name)));
  }
  return report(session,
                Json()
                    .number("format_before", before)
                    .number("format", kNewestFormat)
                    .flag("upgraded", !dry_run && before != kNewestFormat),
                text);
}

}  // namespace

Command upgrade_command() {
  return {.name = "upgrade",
          .summary = "Move a store to the newest format, which older releases refuse",
          .example = "packfs upgrade ./landing",
          .parameters = {kTarget, kDryRun, kJson},
          .on_store = run_upgrade};
}

}  // namespace packfs
