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
  const RestoreOptions options{
      TRY(session.path()), TRY(session.path(arguments.has("--to") ? "--to" : "PATH")),
      TRY(as_usage(resolve_when(*session.volume.catalog().state(), arguments.get("--as-of"),
                                session.volume.now()))),
      arguments.has("--overwrite"), arguments.has(kDryRun.name)};

  std::map<Restored, uint64_t> counts;
  std::vector<Json> in_the_way;
  BufferedOutput output(session.console);
  TRY(restore(session.volume, options, progress_on(session.console),
              [&](const std::string& path, Restored outcome) {
                ++counts[outcome];
                if (outcome == Restored::kInTheWay) in_the_way.emplace_back().text("path", path);
                if (arguments.has(kJson.name) || outcome == Restored::kUnchanged) return Status();
                if (outcome == Restored::kInTheWay)
                  return output.add(fmt::format("in the way, left alone: {}\n", printable(path)));
                if (!options.dry_run) return Status();
                return output.add(fmt::format(
                    "would {}: {}\n", outcome == Restored::kCreated ? "create" : "overwrite",
                    printable(path)));
              }));
  TRY(output.flush());

  Json json;
  json.number("commit", options.commit)
      .number("created", counts[Restored::kCreated])
      .number("overwritten", counts[Restored::kOverwritten])
      .number("unchanged", counts[Restored::kUnchanged])
      .objects("in_the_way", in_the_way);
  std::string text = fmt::format("{} commit {}: {} created, {} overwritten, {} unchanged\n",
                                 options.dry_run ? "would restore from" : "restored from",
                                 options.commit, counts[Restored::kCreated],
                                 counts[Restored::kOverwritten], counts[Restored::kUnchanged]);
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
