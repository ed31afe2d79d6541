#include <thread>

#include "base/logging.h"
#include "packer/jobs/job_commit.h"
#include "packer/upkeep/checkpoint.h"
#include "tools/client/nesting.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/failure_list.h"
#include "tools/commands/support/import_report.h"
#include "tools/commands/support/job_arguments.h"

namespace packfs {
namespace {

Result<int> list_running_jobs(Session& session) {
  std::vector<Json> jobs;
  std::string text;
  for (const RunningJob& job : TRY(list_jobs(session.volume))) {
    const std::string id = fmt::format("{:016x}", job.id), time = format_time(job.last_heard);
    jobs.emplace_back().text("job", id).text("last_heard", time);
    text += fmt::format("{}  last heard of at {}\n", id, time);
  }
  return report(session, Json().objects("jobs", jobs), text);
}

Result<int> begin_new_job(Session& session, WritableVolume& volume, const Progress& progress) {
  const Arguments& arguments = session.arguments;
  const auto existing = TRY(rule_from(arguments));
  const JobPlan plan{.into = TRY(session.path("--into")),
                     .existing = existing,
                     .archive = arguments.has(kArchive.name),
                     .keep_going = arguments.has("--keep-going")};
  const auto lock = TRY(volume.maintainer().take(progress));
  const std::string job = fmt::format("{:016x}", TRY(begin_job(volume, plan, progress)));
  const std::string& store = volume.url().empty() ? volume.directory().path() : volume.url();
  return report(session, Json().text("job", job).text("store", store), job + "\n");
}

// The count proves that the driver did not die while it gave them.
Result<std::vector<Receipt>> read_receipts(Session& session) {
  std::vector<Receipt> receipts;
  for (const std::string& line : TRY(read_hex_lines(session.console))) {
    const auto receipt = decode_job_record<Receipt>(line);
    if (receipt.failed_with(kDamaged))
      return fail(EINVAL, "line {} is not what 'packfs task' printed", receipts.size() + 1);
    receipts.push_back(TRY(receipt));
  }
  if (receipts.size() == TRY(as_usage(parse_number(session.arguments.get("--tasks")))))
    return receipts;
  return fail(EINVAL, "--tasks is {}, but there are {} receipts", session.arguments.get("--tasks"),
              receipts.size());
}

Result<int> commit_receipts(Session& session, WritableVolume& volume, const Progress& progress) {
  const std::vector<Receipt> receipts = TRY(read_receipts(session));
  const auto lock = TRY(volume.maintainer().take(progress));
  FailureList failures(session);
  const auto done = commit_job(volume, TRY(job_from(session.arguments)), receipts, progress,
                               failures.complaint());
  const CommitNumber commit = volume.state()->commit();
  if (const auto swept = sweep_jobs(volume); !swept) log_warning(swept.error().message);
  Json json;
  std::string text = describe_import(TRY(done), json) + "\n";
  log_failure(merge_timeline(volume, progress));
  const Status sent = volume.replication().flush(progress);
  const int status = TRY(failures.finish(/*complete=*/true, json, text));
  TRY(report(session, json.number("commit", commit).flag("pending", !sent), text));
  TRY(sent);
  return status;
}

Result<int> abort_job(Session& session, WritableVolume& volume, const Progress& progress) {
  const JobId job = TRY(job_from(session.arguments));
  const auto lock = TRY(volume.maintainer().take(progress));
  const bool ran = !read_job(volume, job).failed_with(ESRCH);
  TRY(end_job(volume, job));
  TRY(sweep_jobs(volume));
  return report(session, Json().flag("aborted", ran),
                fmt::format("the job {:016x} {}\n", job, ran ? "is aborted" : "was not running"));
}

Result<int> run_job(Session& session) {
  const std::string action = session.arguments.get("ACTION");
  if (action == "list") return list_running_jobs(session);
  const auto run = action == "begin"    ? begin_new_job
                   : action == "commit" ? commit_receipts
                                        : abort_job;
  return run(session, *TRY(session.writable()), progress_on(session.console));
}

Status check_job_usage(const Arguments& arguments) {
  const std::string action = arguments.get("ACTION");
  const bool named = action == "commit" || action == "abort";
  if ((!named && action != "begin" && action != "list") || named != arguments.has("JOB") ||
      (action == "commit") != arguments.has("--tasks")) {
    return fail(kWrongUsage,
                "use 'job begin TARGET', 'job list TARGET', 'job commit TARGET JOB --tasks N' or "
                "'job abort TARGET JOB'");
  }
  if (named) TRY(job_from(arguments));
  TRY(rule_from(arguments));
  TRY(path_in_tree(arguments.get("--into")));
  return action == "begin" ? check_not_nested(arguments.get(kTarget.name)) : Status();
}

// Hours of work should not be lost because another command has the store for a moment.
Result<int> wait_for_store(const Arguments& arguments, Console& console, const Runner& run) {
  using std::chrono::steady_clock;
  TRY(check_job_usage(arguments));
  const std::chrono::seconds patience(
      arguments.has("--wait") ? TRY(as_usage(parse_duration(arguments.get("--wait")))) : 0);
  const auto start = steady_clock::now();
  for (bool told = false;; told = true) {
    Result<int> outcome = run(arguments, console);
    if (!outcome.failed_with(EBUSY) || console.interrupted() ||
        std::chrono::ceil<std::chrono::seconds>(steady_clock::now() - start) >= patience)
      return outcome;
    if (!told) console.complain("waiting, as " + outcome.error().message);
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
}

}  // namespace

Command job_command() {
  using enum Parameter::Kind;
  return {
      .name = "job",
      .summary = "Begin, list, commit or abort an import that the machines of a cluster share",
      .example = "packfs job list s3://bucket/landing",
      .parameters = {{kRequired, "ACTION", "begin, list, commit or abort"},
                     kTarget,
                     {kOptional, "JOB", "the id that begin gave"},
                     {kOption, "--into", "begin: the directory of the store to fill", "PATH"},
                     kExisting,
                     kArchive,
                     {kFlag, "--keep-going", "begin: leave out the files that fail, and list them"},
                     {kOption, "--tasks", "commit: how many receipts standard input has", "N"},
                     {kOption, "--wait", "how long to wait for another writer to finish",
                      "DURATION"},
                     kJson},
      .on_store = run_job,
      .access =
          [](const Arguments& given) {
            if (given.get("ACTION") == "list") return Access::kReadCommitted;
            return given.get("ACTION") == "begin" ? Access::kCreate : Access::kWrite;
          },
      .around = wait_for_store};
}

}  // namespace packfs
