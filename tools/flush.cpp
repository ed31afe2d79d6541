#include "tools/commands.h"

namespace packfs {
namespace {

Result<int> run_flush(Session& session) {
  TRY(session.volume.seal());
  return 0;
}

}  // namespace

Command flush_command() {
  return {.name = "flush",
          .summary = "Seal and commit everything written so far",
          .example = "packfs flush ./landing",
          .parameters = {kTarget},
          .on_store = run_flush};
}

}  // namespace packfs
