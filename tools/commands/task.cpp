#include "packer/jobs/task.h"

#include "packer/transfer/read_forecast.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/job_arguments.h"
#include "tools/commands/support/patterns.h"
#include "tools/commands/support/url_source.h"

namespace packfs {
namespace {

Result<std::unique_ptr<Source>> open_share(const Arguments& arguments, Console& console,
                                           Volume& volume, const JobPlan& plan) {
  const ArchiveOptions limits{.max_expansion = 0,
                              .interrupted = [&console] { return console.interrupted(); }};
  const Accepts accepts = [filter = path_filter_from(arguments)](const auto& path, bool directory) {
    return filter.accepts(path, directory);
  };
  if (arguments.get("SOURCE") == "-")
    return filtered(TRY(open_archive(console.input(), "standard input", limits)), accepts);
  const std::string after = TRY(as_usage(from_hex(arguments.get("--after"))));
  const std::string until = TRY(as_usage(from_hex(arguments.get("--until"))));
  const UrlSourceOptions options{.as_directory = true,
                                 .archive = limits,
                                 .store_url = volume.url(),
                                 .accepts = accepts,
                                 .will_read = read_by_import(volume, plan.into, plan.existing),
                                 .range = {after, until}};
  return TRY(open_url_source(TRY(source_url_from(arguments)), options)).source;
}

Result<int> run_one_task(const Arguments& arguments, Console& console) {
  constexpr uint64_t kMostThreads = 32;
  const JobId job = TRY(job_from(arguments));
  const uint64_t threads = std::min(TRY(count_from(arguments, "--threads", 1)), kMostThreads);
  // What it writes it reads back once, and only from the store itself.
  const auto volume = TRY(open_as_others_see_it(TRY(store_of(arguments.get(kTarget.name))),
                                                {{"disk-cache-size", "0"}}));
  const auto source = TRY(open_share(arguments, console, *volume, TRY(read_job(*volume, job))));
  const Proof proof = arguments.get("SOURCE") == "-" ? Proof::kNone : Proof::kSizeAndTime;
  const Receipt receipt = TRY(
      run_task(*volume, job, *source, proof, static_cast<unsigned>(threads), progress_on(console)));
  TRY(console.print(to_hex(TRY(encode_job_record(receipt))) + "\n"));
  return 0;
}

}  // namespace

Command task_command() {
  using enum Parameter::Kind;
  return {
      .name = "task",
      .summary = "Pack one share of a job, and print the receipt for its commit",
      .example = "packfs task s3://bucket/loose s3://bucket/landing 5d0c9f3e7a41b268",
      .parameters = {{kRequired, "SOURCE", "loose files at a URL; - is a tar on standard input"},
                     kTarget,
                     {kRequired, "JOB", "the id that 'packfs job begin' gave"},
                     {kOption, "--after", "only the files whose paths sort after this one", "HEX"},
                     {kOption, "--until", "only those up to and including this one", "HEX"},
                     kInclude,
                     kExclude,
                     {kOption, "--threads", "compress on N threads (1)", "N"}},
      .alone = run_one_task};
}

}  // namespace packfs
