#include "packer/fetching/survey.h"

#include "tools/commands/commands.h"
#include "tools/commands/support/job_arguments.h"
#include "tools/commands/support/sources.h"
#include "tools/commands/support/url_source.h"

namespace packfs {
namespace {

Result<int> run_survey(const Arguments& arguments, Console& console) {
  constexpr uint64_t kUsualFiles = 50'000;
  const std::string url = TRY(source_url_from(arguments));
  const bool below = arguments.has("--folders");
  const UrlSource source = TRY(
      open_url_source(url, {.as_directory = below || arguments.has(kAsDirectory.name),
                            .archive = {.interrupted = [&] { return console.interrupted(); }}}));
  if (source.loose == nullptr)
    return fail(EINVAL, "{} is an archive, which a job cannot share out; use 'packfs import'", url);

  BufferedOutput output(console);
  const auto print = [&](std::string_view kind) {
    return [&output, kind](const std::string& path) {
      return output.add(fmt::format("{} {}\n", kind, to_hex(path)));
    };
  };
  const auto folders = below ? TRY(read_hex_lines(console)) : std::vector<std::string>{""};
  TRY(survey(*source.fetcher, folders,
             {.range_files = TRY(count_from(arguments, "--files", kUsualFiles)),
              .range_bytes = 2 * kGiB,
              .found_folder = print("folder"),
              .found_sample = print("sample")}));
  TRY(output.flush());
  return 0;
}

}  // namespace

Command survey_command() {
  using enum Parameter::Kind;
  return {
      .name = "survey",
      .summary = "List one level of loose files at a URL, to share them out among a job's tasks",
      .example = "packfs survey s3://bucket/loose",
      .parameters = {{kRequired, "SOURCE", "a directory of HDFS or a prefix of S3"},
                     {kFlag, "--folders", "list the folders on standard input, not the top"},
                     {kOption, "--files", "aim at N files for each task (50000)", "N"},
                     kAsDirectory},
      .alone = run_survey};
}

}  // namespace packfs
