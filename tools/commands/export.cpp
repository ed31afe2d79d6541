#include "packer/transfer/export.h"

#include "base/text.h"
#include "fusefs/mounts/mountpoint.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/browsing.h"
#include "tools/commands/support/path_list.h"
#include "tools/commands/support/report.h"
#include "tools/commands/support/selecting.h"

namespace packfs {
namespace {

using enum ExportFormat;

constexpr size_t kMostListed = 1000;

Result<ExportFormat> format_named(const std::string& name) {
  static const std::map<std::string_view, ExportFormat> formats{
      {"dir", kDirectory}, {"tar", kTar}, {"har", kHar}, {"seq", kSequence}, {"text", kText}};
  if (const auto found = formats.find(lower_case(name)); found != formats.end()) {
    return found->second;
  }
  return fail(kWrongUsage, "'{}' is not one of the formats dir, tar, har, seq and text",
              printable(name));
}

Result<ExportFormat> format_by_suffix(const std::string& destination) {
  const std::string name = lower_case(destination);
  const auto ends_in = [&](auto... suffixes) { return (name.ends_with(suffixes) || ...); };
  if (name == "-" || has_tar_suffix(name)) return kTar;
  if (ends_in(".har")) return kHar;
  if (ends_in(".seq")) return kSequence;
  if (ends_in(".csv", ".tsv", ".jsonl", ".ndjson")) return kText;
  if (!ends_in(".zip", ".7z", ".gz", ".bz2", ".xz", ".zst", ".lz4", ".lz", ".lzma", ".parquet")) {
    return kDirectory;
  }
  return fail(kWrongUsage, "'{}' names no format that can be exported; try .tar.zst, or --format",
              printable(destination));
}

Status choose_shards(const Arguments& arguments, ExportOptions& options) {
  const std::string& name = options.destination;
  if (name == "-" || has_tar_suffix(lower_case(name)) ||
      (options.format != kTar && (options.format != kDirectory || arguments.has("--format")))) {
    return fail(
        kWrongUsage,
        "with --shard-size, DEST is a folder, which gets the tars shard-000000.tar and so on");
  }
  options.format = kShards;
  options.part_bytes = TRY(as_usage(parse_size(arguments.get("--shard-size"))));
  if (options.part_bytes >= 4 * kKiB) return {};
  return fail(kWrongUsage, "--shard-size is in bytes and at least 4K, as in --shard-size 500M");
}

Result<ExportOptions> parse_options(const Arguments& arguments) {
  ExportOptions options{TRY(selection_from(arguments)), arguments.get("DEST")};
  std::string& name = options.destination;
  while (name.size() > 1 && name.ends_with('/')) name.pop_back();
  options.format = TRY(arguments.has("--format") ? format_named(arguments.get("--format"))
                                                 : format_by_suffix(name));
  if (name.find("://") != std::string::npos) {
    return fail(kWrongUsage, "DEST is a local path; export there, and upload the result");
  }
  if (arguments.has("--shard-size")) TRY(choose_shards(arguments, options));
  if (name == "-" && options.format != kTar) {
    return fail(kWrongUsage, "only a tar can go to standard output");
  }
  if (name == "-" && arguments.has(kJson.name)) {
    return fail(kWrongUsage, "--json and the tar cannot both go to standard output");
  }
  if (name == "-" && ::isatty(STDOUT_FILENO) != 0) {
    return fail(kWrongUsage, "a tar is not for a terminal; send it to a file or a pipe");
  }
  if (options.format == kHar && !name.ends_with(".har")) {
    return fail(kWrongUsage, "Hadoop opens a HAR only if its name ends in .har");
  }
  if (!arguments.has("--parts")) return options;
  options.parts = TRY(as_usage(parse_number(arguments.get("--parts"))));
  if (options.parts == 0 || (options.format != kSequence && options.format != kText)) {
    return fail(kWrongUsage, "--parts takes a number above 0, with the format seq or text");
  }
  return options;
}

Result<int> run_export(const Arguments& arguments, Console& console) {
  ExportOptions options = TRY(parse_options(arguments));
  const Browsed browsed = TRY(browse(arguments, "--path"));
  options.selection.filter.below = browsed.path;
  if (arguments.has(kPathsFrom.name))
    options.selection.paths = TRY(listed_paths({*browsed.volume, console, arguments}));
  if (options.format != kShards)
    options.part_bytes = browsed.volume->live_settings().configured().block_bytes;
  const bool piped = options.destination == "-";
  if (!piped &&
      is_within(TRY(canonical_path(options.destination)), browsed.volume->directory().path())) {
    return fail(kWrongUsage, "DEST must lie outside the store");
  }

  std::vector<Damage> left_out;
  const Exported exported = TRY(export_tree(
      browsed.tree, options, progress_on(console), [&](const auto& path, const auto& cause) {
        const std::string in_store = join_path(browsed.path, path);
        console.complain(fmt::format("left out {}: {}", printable(in_store), cause));
        if (left_out.size() < kMostListed) left_out.push_back({.path = in_store, .cause = cause});
      }));

  std::vector<Json> losses;
  for (const auto& [what, loss] : exported.losses.all()) {
    losses.emplace_back()
        .text("what", what)
        .number("count", loss.count)
        .text("example", loss.example);
    if (arguments.has(kJson.name)) continue;
    console.complain(
        fmt::format("not kept: {} ({}, such as {})", what, loss.count, printable(loss.example)));
  }
  Json json;
  json.number("files", exported.files)
      .number("directories", exported.directories)
      .number("bytes", exported.bytes)
      .objects("not_kept", losses)
      .number("left_out_count", exported.left_out)
      .objects("left_out", damage_as_json(left_out));
  if (options.format == kShards) json.number("shards", exported.shards);
  const std::string text = fmt::format(
      "exported {} files {}, {}, to {}{}\n", exported.files,
      options.format == kShards ? fmt::format("in {} shards", exported.shards)
                                : fmt::format("and {} directories", exported.directories),
      format_size(exported.bytes), printable(options.destination),
      exported.left_out == 0 ? "" : fmt::format("; {} left out", exported.left_out));
  return report(console, arguments, json, piped ? "" : text, exported.left_out == 0 ? 0 : 1);
}

}  // namespace

Command export_command() {
  using enum Parameter::Kind;
  return {
      .name = "export",
      .summary =
          "Write files out as a directory, a tar, shards, a HAR, SequenceFiles or merged text",
      .example = "packfs export ./store june.tar.zst --path reports/june",
      .parameters = with_selection(
          {kTarget,
           {kRequired, "DEST", "a new name, an empty directory, or - for standard output"},
           {kOption, "--path", "only this part of the tree", "PATH"}},
          {{kOption, kPathsFrom.name,
            "only these paths, on lines or ended by NUL; - is standard input", "FILE"},
           kAsOf,
           {kOption, "--format", "dir, tar, har, seq or text; by default as DEST ends", "FORMAT"},
           {kOption, "--parts", "for seq and text: N parts, not one for each block", "N"},
           {kOption, "--shard-size", "numbered tars of up to this size, for WebDataset", "SIZE"},
           kJson}),
      .alone = run_export,
      .around = with_paths_as_input};
}

}  // namespace packfs
