#include "packer/upkeep/compact.h"

#include "packer/integrity/healing.h"
#include "packer/upkeep/usage.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> show_plan(Session& session, const CompactOptions& options) {
  constexpr std::array<std::string_view, 4> kReasons{"small", "dead", "archive", "full"};
  const CompactPlan plan = TRY(plan_compaction(session.volume, options));
  const uint64_t block_bytes = session.volume.settings().block_bytes;
  std::vector<Json> jobs;
  std::string text;
  uint64_t gain = 0;
  for (const RepackJob& job : plan.jobs) {
    const std::string_view reason = kReasons.at(static_cast<size_t>(job.reason));
    const uint64_t outputs = containers_for(job.needed_bytes(), block_bytes);
    gain += job.stored_bytes() - job.needed_bytes();
    jobs.emplace_back()
        .text("reason", reason)
        .number("containers", job.inputs.size())
        .number("stored_bytes", job.stored_bytes())
        .number("new_containers", outputs)
        .number("new_bytes", job.needed_bytes());
    text += fmt::format("{}: {} containers ({}) would become about {} ({})\n", reason,
                        job.inputs.size(), format_size(job.stored_bytes()), outputs,
                        format_size(job.needed_bytes()));
  }
  if (!plan.files_to_fold.empty())
    text += fmt::format("{} files would be folded\n", plan.files_to_fold.size());
  text += text.empty() ? "nothing to do\n"
                       : fmt::format("would free about {}, apart from better compression\n",
                                     format_size(gain));
  if (session.volume.live().unsealed().bytes > 0) text += "unsealed changes are not counted\n";
  return report(session,
                Json()
                    .objects("jobs", jobs)
                    .number("files_to_fold", plan.files_to_fold.size())
                    .number("gain_bytes", gain),
                text);
}

Result<int> run_compact(Session& session) {
  const CompactOptions options{TRY(session.path()), session.arguments.has("--full"),
                               session.arguments.has("--archive"),
                               std::clamp(std::thread::hardware_concurrency(), 1U, 16U)};
  if (session.arguments.has(kDryRun.name)) return show_plan(session, options);
  TRY(TRY(session.writable())->committer().seal());
  const Usage before = TRY(measure_usage(session.volume));
  const RepackReport done =
      TRY(compact(*TRY(session.writable()), options, progress_on(session.console)));
  TRY(complete_parity(*TRY(session.writable()), progress_on(session.console)));
  const Usage after = TRY(measure_usage(session.volume));
  Json json;
  json.number("moved_bytes", done.moved_bytes)
      .number("containers_before", before.containers)
      .number("containers", after.containers)
      .number("stored_bytes_before", before.stored_bytes())
      .number("stored_bytes", after.stored_bytes())
      .objects("damage", damage_as_json(done.damage));
  const std::string text = fmt::format(
      "{} containers are now {}; the store went from {} to {}\n", before.containers,
      after.containers, format_size(before.stored_bytes()), format_size(after.stored_bytes()));
  return report(session, json, damage_as_text("damaged, left in place", done.damage) + text,
                done.damage.empty() ? 0 : 1);
}

}  // namespace

Command compact_command() {
  using enum Parameter::Kind;
  return {.name = "compact",
          .summary = "Repack now: merge small containers and give back dead space",
          .example = "packfs compact ./landing logs/2025 --full --archive",
          .parameters = {kTarget,
                         {kOptional, "PATH", "only the containers of this directory"},
                         {kFlag, "--full", "write the tree anew, so that plain tar restores it"},
                         {kFlag, "--archive", "compress with large frames and a high level"},
                         kDryRun,
                         kJson},
          .on_store = run_compact};
}

}  // namespace packfs
