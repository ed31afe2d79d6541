#include <algorithm>
#include <filesystem>

#include "packer/integrity/donor.h"
#include "packer/replication/open.h"
#include "packer/transfer/import_preview.h"
#include "packer/transfer/read_forecast.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/import_report.h"
#include "tools/commands/support/patterns.h"
#include "tools/commands/support/verification.h"

namespace packfs {
namespace {

// Files that were damaged have been replaced, and history may still hold them.
Status mend_old_versions(Session& session) {
  TRY(recover_from_own_files(*TRY(session.writable()), progress_on(session.console)));
  return {};
}

const Parameter kDelete{Parameter::Kind::kFlag, "--delete",
                        "also delete what SOURCE lacks, and change all in one commit"};

// Of a pipe, which cannot be read twice.
bool reads_back(const Arguments& arguments) {
  return arguments.has("--verify") && arguments.get("SOURCE") == "-";
}

struct PlannedImport {
  OpenSource opened;
  ImportOptions options;
  std::optional<MirrorOptions> mirror;
};

Result<PlannedImport> plan_import(const Session& session) {
  const Arguments& arguments = session.arguments;
  const bool retries = arguments.has("--retry");
  PlannedImport plan;
  ImportOptions& options = plan.options;
  options.into = TRY(session.path("--into"));
  options.existing = TRY(rule_from(arguments));
  options.archive = arguments.has("--archive");
  options.keep_directory_times = arguments.has(kRemoveSource.name);
  options.read_back = reads_back(arguments);
  options.threads = std::clamp(std::thread::hardware_concurrency(), 1U, 32U);

  WillRead will_read = read_by_import(session.volume, options.into, options.existing);
  if (retries || arguments.has(kDryRun.name))
    will_read = [retries](const Item&) { return retries; };
  const auto top = session.volume.reader().view().tree().resolve(options.into);
  plan.opened =
      TRY(open_source(session, will_read, /*opens_late=*/!retries && top && top->size > 0));
  options.proof = retries                            ? Proof::kNone
                  : options.read_back                ? Proof::kAllBytes
                  : plan.opened.directory != nullptr ? Proof::kSizeAndTime
                                                     : Proof::kFirstBytesToo;
  if (arguments.has(kDelete.name))
    plan.mirror = {path_filter_from(arguments), arguments.has("--force"),
                   plan.opened.directory == nullptr};
  return plan;
}

Result<int> run_preview(Session& session) {
  const bool as_json = session.arguments.has(kJson.name);
  const PlannedImport plan = TRY(plan_import(session));
  BufferedOutput output(session.console);
  const auto tell = [&](std::string_view change, const std::string& path, bool is_directory) {
    const std::string shown = path.empty() ? "." : path;
    return output.add(
        as_json ? Json()
                      .text("change", change)
                      .text("path", shown)
                      .flag("directory", is_directory)
                      .line()
                : fmt::format("{}\t{}{}\n", change, printable(shown), is_directory ? "/" : ""));
  };
  const auto complain = [&](const std::string& path, const std::string& cause) {
    session.console.complain(fmt::format("{}: {}", printable(path), cause));
    return Status();
  };
  ImportReport foreseen;
  TRY(preview_import(session.volume, *plan.opened.source, plan.options, plan.mirror,
                     progress_on(session.console), complain, tell, foreseen));
  TRY(output.flush());
  Json json;
  plan.opened.sum_up(session.console, json);
  session.console.complain("without --dry-run it would have " + describe_import(foreseen, json));
  return foreseen.failed > 0 ? 1 : 0;
}

Result<int> run_import(Session& session) {
  const Arguments& arguments = session.arguments;
  if (arguments.has(kDryRun.name)) return run_preview(session);
  auto [opened, options, mirror] = TRY(plan_import(session));
  WritableVolume& volume = *TRY(session.writable());
  const Progress progress = progress_on(session.console);
  FailureList failures(session);
  ImportReport done;
  Status outcome =
      mirror ? mirror_tree(volume, *opened.source, options, *mirror, progress, failures.complaint(),
                           done)
             : import_tree(volume, *opened.source, options, progress, failures.complaint(), done);
  if (outcome && done.replaced > 0) outcome = mend_old_versions(session);
  Json json;
  if (outcome) opened.sum_up(session.console, json);
  opened = {};

  std::string text = describe_import(done, json);
  json.number("directories", done.directories);
  if (mirror)
    json.number("deleted", done.deleted).number("deleted_directories", done.deleted_directories);
  text += options.read_back && outcome ? "; all were read back\n" : "\n";
  if (outcome && !options.read_back &&
      (arguments.has("--verify") || arguments.has(kRemoveSource.name))) {
    const auto again = open_source_to_verify(session);
    outcome = again ? verify_source(session, *again, failures, json, text) : fail(again.error());
  }
  return report_transfer(session, failures, outcome, json, text);
}

// A dry run makes no store, so an empty one stands in for it.
Result<int> run_even_without_store(Arguments arguments, Console& console, const Runner& run) {
  if (!arguments.has(kDryRun.name) ||
      !open_without_key(TRY(store_of(arguments.get(kTarget.name)))).failed_with(ENOENT))
    return run(arguments, console);
  std::string stand_in = std::filesystem::temp_directory_path() / "packfs-XXXXXX";
  if (mkdtemp(stand_in.data()) == nullptr) return fail_errno("create", stand_in);
  arguments.given.push_back({kTarget.name, stand_in});
  const Status made = StoreDirectory(system_disk(), stand_in).create_if_missing(system_time());
  Result<int> outcome = made ? run(arguments, console) : fail(made.error());
  std::error_code ignored;
  std::filesystem::remove_all(stand_in, ignored);
  return outcome;
}

Result<int> check_usage(const Arguments& arguments, Console& console, const Runner& run) {
  TRY(rule_from(arguments));
  if (arguments.has("--force") && !arguments.has(kDelete.name))
    return fail(kWrongUsage, "--force is for --delete");
  // Either leaves a source that lacks what the store is meant to keep.
  for (const std::string_view other : {"--remove-source", "--retry"}) {
    if (arguments.has(kDelete.name) && arguments.has(other))
      return fail(kWrongUsage, "--delete and {} do not go together", other);
  }
  if (arguments.has(kDelete.name) && reads_back(arguments))
    return fail(kWrongUsage, "--delete cannot verify a pipe; save it, or leave out --verify");
  return check_source(arguments, console, [&](const Arguments& checked, Console& same) {
    return run_even_without_store(checked, same, run);
  });
}

}  // namespace

Command import_command() {
  using enum Parameter::Kind;
  return {.name = "import",
          .summary = "Pack a tree or an archive into a store; run again, it takes what changed",
          .example = "packfs import /srv/old ./store --into old --archive --verify",
          .parameters =
              source_parameters({kArchive,
                                 kExisting,
                                 {kFlag, "--verify", "read all back and compare it with SOURCE"},
                                 kDelete,
                                 {kFlag, "--force", "with --delete: even if SOURCE has no files"},
                                 kDryRun}),
          .on_store = run_import,
          .access = [](const Arguments&) { return Access::kCreate; },
          .around = check_usage};
}

}  // namespace packfs
