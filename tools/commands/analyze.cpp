#include "packer/transfer/analyze.h"

#include <algorithm>

#include "tools/commands/commands.h"
#include "tools/commands/support/sources.h"
#include "tools/commands/support/url_source.h"

namespace packfs {
namespace {

// What was analysed, which decides what packing would save.
enum class Analysed : uint8_t { kDirectory, kHdfs, kS3, kArchive };

uint64_t saving(uint64_t before, uint64_t after) { return before - std::min(before, after); }

double share(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

void add_analysis(Json& json, const Analysis& found, Analysed what, uint64_t small_bytes) {
  std::vector<Json> histogram, folders, tables;
  for (const Analysis::Tally& tally : found.histogram) {
    const size_t bucket = histogram.size();
    Json& row = histogram.emplace_back();
    if (bucket + 1 < Analysis::kBuckets) row.number("up_to_bytes", Analysis::bucket_limit(bucket));
    row.number("files", tally.files).number("bytes", tally.bytes);
  }
  for (const auto& [path, small] : found.worst_folders) {
    folders.emplace_back()
        .text("path", path)
        .number("small_files", small.files)
        .number("small_bytes", small.bytes);
  }
  for (const auto& [path, partitions, bytes] : found.too_fine) {
    tables.emplace_back()
        .text("path", path)
        .number("partitions", partitions)
        .number("bytes", bytes);
  }
  json.number("files", found.all.files)
      .number("bytes", found.all.bytes)
      .number("directories", found.directories)
      .number("others", found.others)
      .number("unreadable", found.unreadable)
      .number("small_below_bytes", small_bytes)
      .number("small_files", found.small.files)
      .number("small_bytes", found.small.bytes)
      .number("disk_bytes", found.disk_bytes)
      .number("wasted_bytes", found.wasted_bytes)
      .number("namenode_bytes", found.namenode_bytes)
      .objects("histogram", histogram)
      .objects("worst_folders", folders)
      .objects("too_fine", tables)
      .object("estimate", Json()
                              .number("sampled_bytes", found.sampled_bytes)
                              .number("stored_bytes", found.stored_bytes)
                              .number("archived_bytes", found.archived_bytes)
                              .number("containers", found.containers)
                              .number("objects", found.store_objects)
                              .number("namenode_bytes", found.store_namenode_bytes));
  if (what == Analysed::kHdfs || what == Analysed::kS3)
    json.number("saved_objects", saving(found.all.files, found.store_objects));
  if (what == Analysed::kHdfs)
    json.number("saved_namenode_bytes", saving(found.namenode_bytes, found.store_namenode_bytes));
}

std::string histogram_as_text(const Analysis& found) {
  constexpr uint64_t kWidth = 40;
  const uint64_t most = std::ranges::max(found.histogram, {}, &Analysis::Tally::files).files;
  std::string text;
  uint64_t left = found.all.files;
  for (size_t bucket = 0; left > 0; ++bucket) {
    const Analysis::Tally& tally = found.histogram[bucket];
    const bool last = bucket + 1 == Analysis::kBuckets;
    const std::string limit = format_exact_size(Analysis::bucket_limit(last ? bucket - 1 : bucket));
    text += fmt::format("{:>13} {:<40} {:>10} {:>11}\n",
                        bucket == 0 ? "empty" : (last ? "over " : "up to ") + limit,
                        std::string((tally.files * kWidth + most - 1) / most, '#'), tally.files,
                        format_size(tally.bytes));
    left -= tally.files;
  }
  return text;
}

std::string cost_as_text(const Analysis& found, Analysed what) {
  std::string text;
  if (what == Analysed::kDirectory) {
    text += fmt::format(
        "on disk          {}, of which {} is wasted on directories and part-filled blocks\n",
        format_size(found.disk_bytes), format_size(found.wasted_bytes));
  }
  if (what != Analysed::kS3) {
    text += fmt::format("NameNode memory  {}{}, at 150 bytes an object\n",
                        format_size(found.namenode_bytes),
                        what == Analysed::kArchive ? " if unpacked" : "");
  }
  if (what == Analysed::kS3) {
    text += fmt::format("packing saves    about {} of {} objects\n",
                        saving(found.all.files, found.store_objects), found.all.files);
  }
  if (what == Analysed::kHdfs) {
    text += fmt::format("packing saves    about {} of {} files, and {} of NameNode memory\n",
                        saving(found.all.files, found.store_objects), found.all.files,
                        format_size(saving(found.namenode_bytes, found.store_namenode_bytes)));
  }
  return text;
}

std::string analysis_as_text(const Analysis& found, Analysed what, uint64_t small_bytes) {
  std::string text = fmt::format(
      "{} files ({}), {} directories, {} links and special files\n\n{}\n", found.all.files,
      format_size(found.all.bytes), found.directories, found.others, histogram_as_text(found));
  text +=
      fmt::format("small files      {:.1f}% of the names and {:.1f}% of the bytes are under {}\n",
                  100 * share(found.small.files, found.all.files),
                  100 * share(found.small.bytes, found.all.bytes), format_exact_size(small_bytes));
  text += cost_as_text(found, what);
  text += fmt::format(
      "in packfs        about {} with {} containers, or {} with --archive (from a sample of {})\n",
      format_size(found.stored_bytes), found.containers, format_size(found.archived_bytes),
      format_size(found.sampled_bytes));
  if (!found.worst_folders.empty()) text += "\nfolders with the most small files\n";
  for (const auto& [path, small] : found.worst_folders) {
    text += fmt::format("{:>13} {:>11}  ./{}\n", small.files, format_size(small.bytes),
                        printable(path));
  }
  if (!found.too_fine.empty()) text += "\npartitions cut too fine (under a block each)\n";
  for (const auto& [path, partitions, bytes] : found.too_fine) {
    text += fmt::format("{:>13} of {} on average in ./{}\n", partitions,
                        format_size(bytes / partitions), printable(path));
  }
  return text;
}

Result<int> run_analyze(const Arguments& arguments, Console& console) {
  const uint64_t small_bytes =
      arguments.has("--small") ? TRY(as_usage(parse_size(arguments.get("--small")))) : kMiB;
  const Progress progress = progress_on(console);
  const Complaint complain = [&](const auto& path, const auto& cause) {
    console.complain(fmt::format("{}: {}", printable(path), cause));
    return Status();
  };
  Json json;
  const auto tell = [&](const Analysis& found, Analysed what) {
    add_analysis(json, found, what, small_bytes);
    return report(console, arguments, json, analysis_as_text(found, what, small_bytes),
                  found.unreadable > 0 ? 1 : 0);
  };
  const std::string typed = arguments.get("DIR");
  if (!is_url(typed)) {
    const WalkOptions options{.one_file_system = arguments.has(kOneFileSystem.name)};
    return tell(TRY(analyze(typed, options, small_bytes, progress, complain)),
                Analysed::kDirectory);
  }
  const std::string url = TRY(as_usage(canonical_url(typed)));
  const UrlSourceOptions options{.as_directory = arguments.has(kAsDirectory.name),
                                 .archive = {.interrupted = [&] { return console.interrupted(); }}};
  const UrlSource opened = TRY(open_url_source(url, options));
  if (opened.loose == nullptr) {
    return tell(TRY(analyze_archive(*opened.source, small_bytes, progress, complain)),
                Analysed::kArchive);
  }
  const Analysis found =
      TRY(analyze_remote(*opened.loose, *opened.fetcher, small_bytes, progress, complain));
  report_notes(*opened.loose, console, json);
  return tell(found, url.starts_with("s3:") ? Analysed::kS3 : Analysed::kHdfs);
}

}  // namespace

Command analyze_command() {
  using enum Parameter::Kind;
  return {.name = "analyze",
          .summary = "Show how bad a directory's small files are, and what packfs would make of it",
          .example = "packfs analyze /srv/old",
          .parameters = {{kRequired, "DIR", "any directory, or a URL; it is only read"},
                         {kOption, "--small", "count files below this as small (1MiB)", "SIZE"},
                         kOneFileSystem,
                         kAsDirectory,
                         kJson},
          .alone = run_analyze};
}

}  // namespace packfs
