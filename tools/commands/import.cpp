#include <algorithm>

#include "packer/integrity/donor.h"
#include "packer/transfer/read_forecast.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/import_report.h"
#include "tools/commands/support/verification.h"

namespace packfs {
namespace {

// Files that were damaged have been replaced, and history may still hold them.
Status mend_old_versions(Session& session) {
  TRY(recover_from_own_files(*TRY(session.writable()), progress_on(session.console)));
  return {};
}

Result<int> run_import(Session& session) {
  const Arguments& arguments = session.arguments;
  const bool removes = arguments.has(kRemoveSource.name);
  const bool verifies = removes || arguments.has("--verify");
  const bool reads_back = verifies && arguments.get("SOURCE") == "-";
  const std::string into = TRY(session.path("--into"));
  const Existing existing = TRY(rule_from(arguments));
  WillRead will_read = read_by_import(session.volume, into, existing);
  if (arguments.has("--retry")) will_read = [](const Item& /*item*/) { return true; };
  OpenSource opened = TRY(open_source(session, will_read));
  Proof proof = opened.directory != nullptr ? Proof::kSizeAndTime : Proof::kFirstBytesToo;
  if (reads_back) proof = Proof::kAllBytes;
  if (arguments.has("--retry")) proof = Proof::kNone;
  const ImportOptions options{.into = into,
                              .existing = existing,
                              .archive = arguments.has("--archive"),
                              .proof = proof,
                              .keep_directory_times = removes,
                              .read_back = reads_back,
                              .threads = std::clamp(std::thread::hardware_concurrency(), 1U, 32U)};
  FailureList failures(session);
  ImportReport done;
  Status outcome = import_tree(*TRY(session.writable()), *opened.source, options,
                               progress_on(session.console), failures.complaint(), done);
  if (outcome && done.replaced > 0) outcome = mend_old_versions(session);
  Json json;
  if (outcome) opened.sum_up(session.console, json);
  opened = {};

  std::string text = describe_import(done, json);
  json.number("directories", done.directories);
  text += options.read_back && outcome ? "; all were read back\n" : "\n";
  if (outcome && verifies && !options.read_back) {
    const auto again = open_source_to_verify(session);
    outcome = again ? verify_source(session, *again, failures, json, text) : fail(again.error());
  }
  return report_transfer(session, failures, outcome, json, text);
}

Result<int> check_usage(const Arguments& arguments, Console& console, const Runner& run) {
  TRY(rule_from(arguments));
  return check_source(arguments, console, run);
}

}  // namespace

Command import_command() {
  using enum Parameter::Kind;
  return {
      .name = "import",
      .summary = "Pack a tree or an archive into a store; run again, it takes what changed",
      .example = "packfs import /srv/old ./store --into old --archive --verify",
      .parameters = source_parameters(
          {kArchive, kExisting, {kFlag, "--verify", "read all back and compare it with SOURCE"}}),
      .on_store = run_import,
      .access = [](const Arguments&) { return Access::kCreate; },
      .around = check_usage};
}

}  // namespace packfs
