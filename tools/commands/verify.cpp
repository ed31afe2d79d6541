#include "tools/commands/commands.h"
#include "tools/commands/support/verification.h"

namespace packfs {
namespace {

Result<int> run_verify(Session& session) {
  FailureList failures(session);
  Json json;
  std::string text;
  const OpenSource opened = TRY(open_source_to_verify(session));
  const Status outcome = verify_source(session, opened, failures, json, text);
  if (outcome) opened.sum_up(session.console, json);
  return report_transfer(session, failures, outcome, json, text);
}

}  // namespace

Command verify_command() {
  return {.name = "verify",
          .summary = "Compare a tree or an archive with its copy in a store, byte for byte",
          .example = "packfs verify /srv/old ./store --into old --remove-source",
          .parameters = source_parameters({kDryRun}),
          .on_store = run_verify,
          .access =
              [](const Arguments& given) {
                return given.has(kRemoveSource.name) ? Access::kWrite : Access::kRead;
              },
          .around = check_source};
}

}  // namespace packfs
