#include "packer/transfer/export.h"

#include "base/text.h"
#include "fusefs/mounts/mountpoint.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/browsing.h"
#include "tools/commands/support/report.h"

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

Result<ExportOptions> parse_options(const Arguments& arguments) {
  ExportOptions options{.destination = arguments.get("DEST")};
  std::string& name = options.destination;
  while (name.size() > 1 && name.ends_with('/')) name.pop_back();
  options.format = TRY(arguments.has("--format") ? format_named(arguments.get("--format"))
                                                 : format_by_suffix(name));
  if (name.find("://") != std::string::npos) {
    return fail(kWrongUsage, "DEST is a local path; export there, and upload the result");
  }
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
  options.path = browsed.path;
  options.part_bytes = browsed.volume->live_settings().configured().block_bytes;
  const bool piped = options.destination == "-";
  if (!piped &&
      is_within(TRY(canonical_path(options.destination)), browsed.volume->directory().path())) {
    return fail(kWrongUsage, "DEST must lie outside the store");
  }

  std::vector<Damage> left_out;
  const Exported exported = TRY(export_tree(
      browsed.tree, options, progress_on(console), [&](const auto& path, const auto& cause) {
        const std::string in_store = join_path(options.path, path);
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
  const std::string text =
      fmt::format("exported {} files and {} directories, {}, to {}{}\n", exported.files,
                  exported.directories, format_size(exported.bytes), printable(options.destination),
                  exported.left_out == 0 ? "" : fmt::format("; {} left out", exported.left_out));
  return report(console, arguments, json, piped ? "" : text, exported.left_out == 0 ? 0 : 1);
}

}  // namespace

Command export_command() {
  using enum Parameter::Kind;
  return {
      .name = "export",
      .summary = "Write files out as a directory, a tar, a HAR, SequenceFiles or merged text",
      .example = "packfs export ./store june.tar.zst --path reports/june",
      .parameters = {kTarget,
                     {kRequired, "DEST",
                      "a new name, an empty directory, or - for standard output"},
                     {kOption, "--path", "only this part of the tree", "PATH"},
                     kAsOf,
                     {kOption, "--format", "dir, tar, har, seq or text; by default as DEST ends",
                      "FORMAT"},
                     {kOption, "--parts", "for seq and text: N parts, not one for each block", "N"},
                     kJson},
      .alone = run_export};
}

}  // namespace packfs
