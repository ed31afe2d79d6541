#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

constexpr std::array<std::string_view, 11> kCommitKinds{"create",   "seal",   "repack",  "clean",
                                                        "snapshot", "repair", "restore", "expire",
                                                        "import",   "rm",     "erase"};

Result<int> run_log(Session& session) {
  const State::Pointer state = session.volume.state();
  std::map<CommitNumber, std::vector<std::string>> snapshots;
  for (const Snapshot& snapshot : TRY(all_records<Snapshot>(*state, keys::kSnapshots))) {
    snapshots[snapshot.commit].push_back(snapshot.name);
  }
  std::vector<Json> commits;
  std::string text = fmt::format("{:>8}  {:<25}  {:<8}  {:>9}  {:>10}\n", "commit", "time", "kind",
                                 "files", "bytes");
  for (const Commit& commit : TRY(all_records<Commit>(*state, keys::kCommits))) {
    const std::string_view kind = kCommitKinds.at(static_cast<size_t>(commit.kind));
    const std::vector<std::string>& names = snapshots[commit.number];
    const bool retained = commit.number >= state->head().oldest_state || !names.empty();
    commits.emplace_back()
        .number("number", commit.number)
        .text("time", format_time(commit.time))
        .text("kind", kind)
        .number("files", commit.files)
        .number("bytes", commit.bytes)
        .flag("retained", retained)
        .texts("snapshots", names);
    text += fmt::format("{:>8}  {}  {:<8}  {:>9}  {:>10}{}", commit.number,
                        format_time(commit.time), kind, commit.files, format_size(commit.bytes),
                        retained ? "" : "  (not retained)");
    for (const std::string& name : names) text += "  snapshot " + name;
    text += '\n';
  }
  return report(session, Json().objects("commits", commits), text);
}

}  // namespace

Command log_command() {
  return {.name = "log",
          .summary = "List the commits, oldest first",
          .example = "packfs log ./landing",
          .parameters = {kTarget, kJson},
          .on_store = run_log,
          .access = [](const Arguments&) { return Access::kRead; }};
}

}  // namespace packfs
