#include "base/process.h"
#include "fusefs/mounts/mountpoint.h"
#include "packer/integrity/erasure/erase.h"
#include "packer/integrity/scrub.h"
#include "packer/upkeep/usage.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

double ratio_of(const Usage& usage) {
  return static_cast<double>(usage.totals.logical_bytes) /
         static_cast<double>(std::max<uint64_t>(1, usage.stored_bytes()));
}

Json as_json(const Usage& usage) {
  Json json;
  json.number("files", usage.totals.files)
      .number("directories", usage.totals.directories)
      .number("logical_bytes", usage.totals.logical_bytes)
      .number("stored_bytes", usage.stored_bytes())
      .real("ratio", ratio_of(usage))
      .number("containers", usage.containers)
      .number("backend_objects", usage.backend_objects)
      .number("unsealed_bytes", usage.unsealed_bytes)
      .object("last_commit", Json()
                                 .number("number", usage.last_commit.number)
                                 .text("time", format_time(usage.last_commit.time)))
      .object("space", Json()
                           .number("live_bytes", usage.live_bytes)
                           .number("dead_bytes", usage.dead_bytes)
                           .number("history_bytes", usage.history_bytes)
                           .number("log_bytes", usage.log_bytes)
                           .number("index_bytes", usage.index_bytes)
                           .number("leaf_bytes", usage.leaf_bytes)
                           .number("timeline_bytes", usage.timeline_bytes)
                           .number("parity_bytes", usage.parity_bytes));
  std::vector<Json> fill;
  for (const uint64_t count : usage.containers_by_quarter) {
    const uint64_t percent = 25 * (fill.size() + 1);
    fill.emplace_back().number("up_to_percent", percent).number("containers", count);
  }
  json.number("block_bytes", usage.block_bytes).objects("container_fill", fill);
  return json;
}

std::string as_text(const Usage& usage) {
  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<17}{}\n", label, value);
  };
  const auto space = [&](std::string_view label, uint64_t bytes, std::string_view freed_by = {}) {
    row(label, bytes == 0 || freed_by.empty()
                   ? format_size(bytes)
                   : fmt::format("{:<11} freed by {}", format_size(bytes), freed_by));
  };
  row("files",
      fmt::format("{} in {} directories", usage.totals.files, usage.totals.directories + 1));
  space("logical size", usage.totals.logical_bytes);
  row("stored size",
      fmt::format("{} (ratio {:.2f})", format_size(usage.stored_bytes()), ratio_of(usage)));
  space("  live", usage.live_bytes);
  space("  dead", usage.dead_bytes, "'packfs compact', all of it with --full");
  space("  history", usage.history_bytes, "'packfs clean --keep 0', or deleting snapshots");
  space("  log", usage.log_bytes, usage.unsealed_bytes > 0 ? "'packfs flush'" : "");
  space("  index", usage.index_bytes);
  space("  leaves", usage.leaf_bytes);
  space("  timeline", usage.timeline_bytes);
  space("  parity", usage.parity_bytes);
  row("containers",
      fmt::format("{}, of up to {}", usage.containers, format_size(usage.block_bytes)));
  for (size_t quarter = 0; quarter < usage.containers_by_quarter.size(); ++quarter) {
    if (const uint64_t count = usage.containers_by_quarter[quarter]; count > 0) {
      row(fmt::format("  {}-{}% full", 25 * quarter, 25 * (quarter + 1)), std::to_string(count));
    }
  }
  row("backend objects", std::to_string(usage.backend_objects));
  space("unsealed", usage.unsealed_bytes);
  row("last commit",
      fmt::format("{} at {}", usage.last_commit.number, format_time(usage.last_commit.time)));
  return text;
}

void describe_healing(const Safeguards& safeguards, Json& json, std::string& text) {
  std::vector<Json> healed;
  for (const bool replaced : {true, false}) {
    for (const auto& [object, note] : replaced ? safeguards.healed() : safeguards.healing()) {
      healed.emplace_back().text("object", object).flag("replaced", replaced).text("note", note);
      text +=
          fmt::format("{:<17}{}{}\n", "healed", note, replaced ? "" : ", but is not replaced yet");
    }
  }
  json.objects("healed", healed);
}

Result<int> run_status(Session& session) {
  const Usage usage = TRY(measure_usage(session.volume));
  const std::string& url = session.volume.url();
  const std::string& store = url.empty() ? session.volume.directory().path() : url;
  adopt_scrub_findings(session.volume);
  std::vector<std::string> problems = session.volume.health().problems();
  Json json = as_json(usage);
  const uint64_t format = session.volume.live_settings().get(&Settings::format);
  const bool encrypted = session.volume.safeguards().is_encrypted();
  json.flag("encrypted", encrypted);
  json.text("store", store).number("format", format).flag("mounted", session.daemon != nullptr);
  std::string where = "not mounted";
  if (session.daemon != nullptr) {
    json.text("mountpoint", session.daemon->mountpoint).number("pid", public_pid());
    json.number("worker_pid", getpid())
        .number("restarts", session.daemon->keeper.earlier_workers());
    where = fmt::format("mounted at {} by process {}", printable(session.daemon->mountpoint),
                        public_pid());
  } else if (const auto mount =
                 find_mount(TRY(canonical_path(session.arguments.get(kTarget.name))))) {
    if (is_dead(*mount))
      problems.emplace_back("the daemon is dead; mount the store again to recover");
    if (mount->read_only) where = "mounted read-only";
  }
  const bool erasing = TRY(erasure_is_unfinished(session.volume));
  if (erasing && session.daemon == nullptr)
    problems.emplace_back("an erasure is unfinished; 'packfs erase' or a mount finishes it");
  json.flag("erasing", erasing).flag("healthy", problems.empty()).texts("problems", problems);
  std::string text = fmt::format("{:<17}{}, {}\n", "store", printable(store), where);
  text += fmt::format("{:<17}{}{}\n", "format", format,
                      format < kNewestFormat ? ", until 'packfs upgrade'"
                      : encrypted            ? ", encrypted"
                                             : "");
  if (session.daemon != nullptr && session.daemon->keeper.earlier_workers() > 0)
    text += fmt::format("{:<17}{}\n", "restarts", session.daemon->keeper.earlier_workers());
  text += as_text(usage);
  if (!url.empty()) {
    const UploadLag lag = TRY(session.volume.upload_lag());
    const bool behind = lag.bytes > 0 || lag.commits > 0;
    const int64_t seconds =
        behind && lag.since.seconds > 0
            ? std::max<int64_t>(0, session.volume.now().seconds - lag.since.seconds)
            : 0;
    json.text("state_directory", session.volume.directory().path())
        .object("pending", Json()
                               .number("bytes", lag.bytes)
                               .number("commits", lag.commits)
                               .number("seconds", seconds));
    text +=
        fmt::format("{:<17}{}\n", "state directory", printable(session.volume.directory().path()));
    text += fmt::format("{:<17}{}\n", "not uploaded",
                        behind ? fmt::format("{} and {} commits, the oldest for {} s",
                                             format_size(lag.bytes), lag.commits, seconds)
                               : "nothing");
  }
  if (const auto scrub = read_scrub_record(session.volume); scrub && scrub->finished_seconds != 0) {
    const std::string ended = format_time({scrub->finished_seconds});
    json.text("last_scrub", ended);
    text += fmt::format("{:<17}{}\n", "last scrub", ended);
  }
  if (erasing) text += fmt::format("{:<17}{}\n", "erasure", "unfinished");
  describe_healing(session.volume.safeguards(), json, text);
  for (const std::string& problem : problems) text += fmt::format("{:<17}{}\n", "problem", problem);
  return report(session, json, text, problems.empty() ? 0 : 1);
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .summary = "Show what a store holds and where its space is; fail if it is unhealthy",
          .example = "packfs status ./landing --json",
          .parameters = {kTarget, kJson},
          .on_store = run_status,
          .access = [](const Arguments&) { return Access::kRead; }};
}

}  // namespace packfs
