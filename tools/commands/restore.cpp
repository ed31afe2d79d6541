#include "packer/history/restore.h"

#include "packer/history/when.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> run_restore(Session& session) {
  const Arguments& arguments = session.arguments;
  if (!arguments.has("--as-of"))
    return fail(kWrongUsage, "say which state to restore, with --as-of WHEN");
  const std::string from = TRY(session.path());
  const std::string to = TRY(session.path(arguments.has("--to") ? "--to" : "PATH"));
  const CommitNumber commit = TRY(as_usage(
      resolve_when(*session.volume.state(), arguments.get("--as-of"), session.volume.now())));
  const RestoreOptions options{from, to, commit, arguments.has("--overwrite")};
  const bool dry_run = arguments.has(kDryRun.name);

  std::map<Restored, uint64_t> counts;
  std::vector<std::string> blocked;
  BufferedOutput output(session.console);
  const bool lists = !arguments.has(kJson.name);
  // A real restore prints only when it is over, so that a slow reader holds up no upkeep.
  const TellRestored tell = [&](const std::string& path, Restored outcome) {
    ++counts[outcome];
    if (outcome == Restored::kInTheWay) blocked.push_back(path);
    if (!dry_run || !lists || outcome == Restored::kUnchanged || outcome == Restored::kInTheWay)
      return Status();
    return output.add(fmt::format(
        "would {}: {}\n", outcome == Restored::kCreated ? "create" : "overwrite", printable(path)));
  };
  const Progress progress = progress_on(session.console);
  TRY(dry_run ? preview_restore(session.volume, options, progress, tell)
              : restore(*TRY(session.writable()), options, progress, tell));
  std::vector<Json> in_the_way;
  for (const std::string& path : blocked) {
    in_the_way.emplace_back().text("path", path);
    if (lists) TRY(output.add(fmt::format("in the way, left alone: {}\n", printable(path))));
  }
  TRY(output.flush());

  Json json;
  json.number("commit", options.commit)
      .number("created", counts[Restored::kCreated])
      .number("overwritten", counts[Restored::kOverwritten])
      .number("unchanged", counts[Restored::kUnchanged])
      .objects("in_the_way", in_the_way);
  std::string text = fmt::format("{} commit {}: {} created, {} overwritten, {} unchanged\n",
                                 dry_run ? "would restore from" : "restored from", options.commit,
                                 counts[Restored::kCreated], counts[Restored::kOverwritten],
                                 counts[Restored::kUnchanged]);
  if (!in_the_way.empty()) {
    text += fmt::format("{} in the way: {}\n", in_the_way.size(),
                        options.overwrite
                            ? "move them, or restore beside them with --to"
                            : "replace them with --overwrite, or restore beside them with --to");
  }
  return report(session, json, text, in_the_way.empty() ? 0 : 1);
}

}  // namespace

Command restore_command() {
  using enum Parameter::Kind;
  return {.name = "restore",
          .summary = "Bring back a file or a subtree from a past state, without copying data",
          .example = "packfs restore ./landing reports --as-of '2h ago'",
          .parameters = {kTarget,
                         {kRequired, "PATH", "what to bring back"},
                         {kOption, "--as-of", std::string(kWhenHelp), "WHEN"},
                         {kOption, "--to", "put it at this path instead", "PATH"},
                         {kFlag, "--overwrite", "replace files that are in the way"},
                         kDryRun,
                         kJson},
          .on_store = run_restore};
}

}  // namespace packfs
