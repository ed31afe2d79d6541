#include "tools/commands/commands.h"

namespace packfs {
namespace {

Result<int> run_flush(Session& session) {
  TRY(TRY(session.writable())->flush(progress_on(session.console)));
  return 0;
}

}  // namespace

Command flush_command() {
  return {
      .name = "flush",
      .summary = "Seal and commit everything written so far, and wait until a remote store has it",
      .example = "packfs flush ./landing",
      .parameters = {kTarget},
      .on_store = run_flush,
      .open_to_feed_group = true};
}

}  // namespace packfs
