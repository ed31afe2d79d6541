#include "packer/history/snapshots.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Json as_json(const Snapshot& snapshot) {
  Json json;
  json.text("name", snapshot.name)
      .number("commit", snapshot.commit)
      .text("time", format_time(snapshot.time));
  return json;
}

Result<int> list(Session& session) {
  std::vector<Json> snapshots;
  std::string text;
  for (const Snapshot& snapshot : TRY(list_snapshots(*session.volume.state()))) {
    snapshots.push_back(as_json(snapshot));
    text += fmt::format("{}  commit {:<8} {}\n", format_time(snapshot.time), snapshot.commit,
                        snapshot.name);
  }
  return report(session, Json().objects("snapshots", snapshots), text);
}

Result<int> run_snapshot(Session& session) {
  const std::string action = session.arguments.get("ACTION");
  const bool dry_run = session.arguments.has(kDryRun.name);
  const bool named = session.arguments.has("NAME");
  std::string name = session.arguments.get("NAME");
  if (action == "list" && !named) return list(session);
  if (action == "create" && !dry_run) {
    // Without colons, which rsync and scp read as a host.
    if (!named) name = "snapshot-" + format_time(session.volume.now()).substr(0, 19);
    if (!named) std::erase(name, ':');
    const Snapshot made = TRY(as_usage(create_snapshot(*TRY(session.writable()), name)));
    return report(session, as_json(made),
                  fmt::format("created {} at commit {}\n", made.name, made.commit));
  }
  if (action == "delete" && named) {
    const Snapshot found = TRY(find_snapshot(*session.volume.state(), name));
    if (!dry_run) TRY(delete_snapshot(*TRY(session.writable()), name));
    return report(session, as_json(found),
                  fmt::format("{} {}\n", dry_run ? "would delete" : "deleted", name));
  }
  return fail(kWrongUsage,
              "use 'snapshot create TARGET [NAME]', 'snapshot list TARGET' or "
              "'snapshot delete TARGET NAME [--dry-run]'");
}

}  // namespace

Command snapshot_command() {
  using enum Parameter::Kind;
  return {.name = "snapshot",
          .summary = "Create, list or delete snapshots, which show under .packfs/snapshots",
          .example = "packfs snapshot create ./landing before-upgrade",
          .parameters = {{kRequired, "ACTION", "create, list or delete"},
                         kTarget,
                         {kOptional, "NAME", "the snapshot's name"},
                         kDryRun,
                         kJson},
          .on_store = run_snapshot,
          .access = [](const Arguments& given) {
            return given.get("ACTION") == "list" ? Access::kRead : Access::kWrite;
          }};
}

}  // namespace packfs
