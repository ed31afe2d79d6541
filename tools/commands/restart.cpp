#include <thread>

#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

// The worker that is asked does not live to answer, so the next one is asked how it went.
constexpr std::string_view kOutcomeArgument = "outcome of restart";

Failure not_replaced(const std::string& cause) {
  return fail(EIO, "the installed packfs cannot serve this mount, so the old one goes on: {}",
              cause);
}

Status wait_for_other_commands(Session& session) {
  // Restarts are counted too, so that two do not wait for each other.
  static const auto kRestarts = std::make_shared<char>();
  const std::shared_ptr<void> restarts = kRestarts;
  const Progress progress = progress_on(session.console);
  while (session.daemon->running.use_count() > restarts.use_count()) {
    TRY(progress("waiting for other commands", 0, 0));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return {};
}

// Should the new program fail, this one must be able to open the store again.
Status prepare_to_leave(WritableVolume& volume) {
  TRY(volume.directory().read_settings());
  if (!volume.url().empty()) TRY(connect_to_url(volume.url(), {}));
  TRY(volume.replication().check_still_writer());
  // The less there is in the log, the sooner the next worker serves.
  return volume.committer().seal();
}

Result<int> run_restart(Session& session) {
  const KeeperLink& keeper = session.daemon->keeper;
  if (!session.arguments.has(kOutcomeArgument)) {
    TRY(wait_for_other_commands(session));
    if (const Status ready = prepare_to_leave(session.daemon->volume); !ready)
      return fail(EIO, "a new worker might not start, so the old one goes on: {}",
                  ready.error().message);
    TRY(wait_for_other_commands(session));
    return not_replaced(keeper.ask_to_be_replaced().message);
  }
  if (!keeper.refusal().empty()) return not_replaced(keeper.refusal());
  return report(session, Json().number("worker_pid", getpid()).text("version", PACKFS_VERSION),
                fmt::format("process {} now serves {}, with packfs {}\n", getpid(),
                            printable(session.daemon->mountpoint), PACKFS_VERSION));
}

Result<int> refuse_unmounted(const Arguments& arguments, Console& /*console*/) {
  if (arguments.has(kOutcomeArgument))
    return fail(EIO, "the mount has ended during the restart; its log says why");
  return fail(EINVAL, "{} is not mounted for writing, so it has no worker to restart",
              printable(arguments.get(kTarget.name)));
}

Result<int> ask_for_outcome(const Arguments& arguments, Console& console, const Runner& run) {
  Result<int> outcome = run(arguments, console);
  Arguments again = arguments;
  again.given.push_back({std::string(kOutcomeArgument), ""});
  for (int tries = 0; tries < 10 && outcome.failed_with(ECONNRESET); ++tries)
    outcome = run(again, console);
  return outcome;
}

}  // namespace

Command restart_command() {
  return {.name = "restart",
          .summary = "Have the installed packfs take over a mount, which its users do not notice",
          .example = "packfs restart ./landing",
          .parameters = {kTarget, kJson},
          .on_store = run_restart,
          .alone = refuse_unmounted,
          .around = ask_for_outcome};
}

}  // namespace packfs
