#include "tools/commands/commands.h"

namespace packfs {
namespace {

Result<int> run_flush(Session& session) {
  const Progress progress = progress_on(session.console);
  TRY(session.volume.flush([&] { return progress("uploading", 0, 0); }));
  return 0;
}

}  // namespace

Command flush_command() {
  return {
      .name = "flush",
      .summary = "Seal and commit everything written so far, and wait until a remote store has it",
      .example = "packfs flush ./landing",
      .parameters = {kTarget},
      .on_store = run_flush};
}

}  // namespace packfs
