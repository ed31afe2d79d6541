#include "packer/integrity/erasure/erase.h"

#include "packer/replication/erased_cache.h"
#include "packer/replication/writer_lease.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/path_list.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

using Lines = std::vector<std::string>;

Lines beyond_reach(const Volume& volume, const ErasureReceipt& receipt) {
  Lines lines = receipt.damaged;
  lines.insert(lines.end(), receipt.unsearched.begin(), receipt.unsearched.end());
  lines.emplace_back(
      "copies of the store, until 'packfs copy' runs again, and what repair has set aside in them");
  lines.emplace_back("all else that was copied or exported");
  if (volume.url().starts_with("s3")) {
    lines.emplace_back("old versions of objects, if the bucket keeps versions or is replicated");
  } else if (!volume.url().empty()) {
    lines.emplace_back("the trash and the snapshots of HDFS");
  }
  lines.emplace_back("what readers that are offline or do not follow have cached");
  lines.emplace_back("the free blocks and snapshots of the disks, and logs that name the files");
  return lines;
}

Lines checked_in(const Volume& volume, const ErasureReceipt& receipt) {
  Lines lines{"the tree, its history and its snapshots", "the feed",
              fmt::format("the tar headers of {} containers", receipt.searched_containers),
              "the leaves, the timeline, the index, the log and the parity",
              "what repair has set aside"};
  if (!volume.url().empty()) lines.emplace_back("the cache in the state directory");
  return lines;
}

std::string section(std::string_view title, const Lines& lines) {
  std::string text = lines.empty() ? "" : fmt::format("{}:\n", title);
  for (const std::string& line : lines) text += fmt::format("  {}\n", printable(line));
  return text;
}

Result<int> print_receipt(Session& session, const PathSet& paths, const ErasureReceipt& receipt) {
  const bool dry_run = session.arguments.has(kDryRun.name);
  const Lines listed(paths.begin(), paths.end());
  const Lines earlier(receipt.earlier_names.begin(), receipt.earlier_names.end());
  const Lines checked = checked_in(session.volume, receipt);
  const Lines beyond = beyond_reach(session.volume, receipt);
  Json json;
  json.flag("dry_run", dry_run)
      .text("time", format_time(session.volume.now()))
      .texts("paths", listed)
      .object("removed", Json()
                             .number("files", receipt.files)
                             .number("directories", receipt.directories)
                             .number("logical_bytes", receipt.bytes)
                             .texts("earlier_names", earlier)
                             .texts("snapshots", receipt.snapshots)
                             .number("feed_events", receipt.feed_events)
                             .number("containers", receipt.rewritten_containers)
                             .number("doubtful_containers", receipt.doubtful_containers)
                             .texts("set_aside", receipt.set_aside))
      .number("searched_containers", receipt.searched_containers)
      .texts("checked", checked)
      .texts("same_bytes", receipt.same_bytes)
      .texts("beyond_reach", beyond);
  std::string text = fmt::format(
      "{} {} files ({} in all versions), {} directories and {} events of the feed\n{} {} "
      "containers",
      dry_run ? "would erase" : "erased", receipt.files, format_size(receipt.bytes),
      receipt.directories, receipt.feed_events,
      dry_run ? "would rewrite or delete" : "rewrote or deleted", receipt.rewritten_containers);
  if (receipt.doubtful_containers > 0)
    text +=
        fmt::format(", {} of them for dead bytes of unknown origin", receipt.doubtful_containers);
  text += "\n" + section("paths", listed) + section("their other names in the past", earlier) +
          section("snapshots that had them", receipt.snapshots) +
          section("set aside earlier, and deleted or rewritten with them", receipt.set_aside) +
          section("checked", checked) +
          section("other files that keep their bytes", receipt.same_bytes) +
          section("beyond reach", beyond);
  return report(session, json.flag("complete", receipt.damaged.empty()), text,
                receipt.damaged.empty() ? 0 : 1);
}

Result<int> run_erase(Session& session) {
  const Arguments& arguments = session.arguments;
  const PathSet paths = TRY(listed_paths(session));
  if (paths.empty() && !TRY(erasure_is_unfinished(session.volume)))
    return fail(kWrongUsage, "name a PATH to erase");
  const bool ignore_missing = arguments.has("--ignore-missing");
  const Progress progress = progress_on(session.console);
  if (arguments.has(kDryRun.name)) {
    if (WritableVolume* writable = as_writable(session.volume)) TRY(writable->committer().seal());
    return print_receipt(session, paths,
                         TRY(preview_erasure(session.volume, paths, ignore_missing, progress)));
  }
  const ErasureReceipt receipt =
      TRY(erase_paths(*TRY(session.writable()), paths, ignore_missing, progress));
  // The writer may have a state directory of its own, beside the one that readers use.
  if (const std::string& url = session.volume.url(); !url.empty()) {
    if (const auto readers = default_state_directory(url))
      TRY(drop_erased_from_cache({system_disk(), *readers}, *session.volume.state()));
  }
  return print_receipt(session, paths, receipt);
}

}  // namespace

Command erase_command() {
  using enum Parameter::Kind;
  return {.name = "erase",
          .summary = "Remove files for good, from history, snapshots and every stored byte",
          .example = "packfs erase ./landing customers/4711 --dry-run",
          .parameters = {kTarget,
                         {kSeveral, "PATH", "a file or a directory, which may be deleted already"},
                         kPathsFrom,
                         {kFlag, "--ignore-missing", "go on if the store has no trace of a path"},
                         kDryRun,
                         kJson},
          .on_store = run_erase,
          .around = with_paths_as_input};
}

}  // namespace packfs
