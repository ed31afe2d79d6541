#include "tools/commands/support/sources.h"

#include <fcntl.h>

#include "fusefs/mounts/mountpoint.h"
#include "packer/interchange/archive.h"
#include "packer/interchange/codecs.h"
#include "packer/interchange/source_adapters.h"
#include "tools/client/nesting.h"
#include "tools/commands/support/url_source.h"

namespace packfs {
namespace {

// Tells a daemon which server the URL in SOURCE means to the user.
constexpr std::string_view kPlaceArgument = "place of source";

// A retry sees too little of the source to judge a pattern.
std::shared_ptr<UnmatchedPatterns> watch_patterns(const Arguments& arguments) {
  return std::make_shared<UnmatchedPatterns>(
      arguments.has("--retry") ? PathFilter() : path_filter_from(arguments));
}

Result<Accepts> filter_from(const Arguments& arguments,
                            const std::shared_ptr<UnmatchedPatterns>& unmatched) {
  const PathFilter filter = path_filter_from(arguments);
  if (!arguments.has("--retry")) {
    return Accepts([filter, unmatched](const std::string& path, bool is_directory) {
      unmatched->see(path, is_directory);
      return filter.accepts(path, is_directory);
    });
  }
  return Accepts([filter, listed = TRY(read_failure_list(arguments.get("--retry")))](
                     const std::string& path, bool is_directory) {
    const auto below = listed->lower_bound(path + "/");
    bool wanted = below != listed->end() && below->starts_with(path + "/");
    for (std::string_view above = path; !wanted; above = directory_of(above)) {
      wanted = listed->contains(above);
      if (above.empty()) break;
    }
    return wanted && filter.accepts(path, is_directory);
  });
}

Result<Arguments> with_target_resolved(Arguments arguments) {
  const auto place = place_in_mount(arguments.get(kTarget.name));
  if (!place) {
    TRY(check_not_nested(arguments.get(kTarget.name)));
    return arguments;
  }
  const std::string into = arguments.get("--into");
  if (is_within(into, place->mountpoint))
    return fail(kWrongUsage, "TARGET and --into both name a place in the mount; give one of them");
  arguments.given.push_back({kTarget.name, place->mountpoint});
  arguments.given.push_back({"--into", place->path + "/" + into});
  return arguments;
}

// Importing a store into itself would never end, and removing that source would lose it all.
Status check_apart(const std::string& path, const std::string& store) {
  bool overlaps = is_within(path, store);
  for (const Mounted& mount : all_mounts()) {
    overlaps = overlaps || (mount.store == store && is_within(path, mount.mountpoint));
  }
  if (overlaps) return fail(EINVAL, "{} lies in the store itself", printable(path));
  return {};
}

std::vector<std::pair<dev_t, ino_t>> own_directories(const std::string& store) {
  std::vector<std::string> paths{store};
  for (const Mounted& mount : all_mounts()) {
    if (mount.store == store) paths.push_back(mount.mountpoint);
  }
  std::vector<std::pair<dev_t, ino_t>> identities;
  for (const std::string& path : paths) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0) identities.emplace_back(status.st_dev, status.st_ino);
  }
  return identities;
}

Result<ArchiveOptions> archive_options(const Arguments& arguments, Console& console) {
  ArchiveOptions options{.interrupted = [&console] { return console.interrupted(); }};
  if (arguments.has("--max-expansion"))
    options.max_expansion = TRY(as_usage(parse_number(arguments.get("--max-expansion"))));
  options.refuses_mixed_parts = arguments.has("--delete");
  options.names_from = arguments.get("--names-from");
  // With a suffix such as //IGNORE, iconv would change names silently.
  if (arguments.has("--names-from") &&
      (options.names_from.empty() || options.names_from.find('/') != std::string::npos ||
       !to_utf8("", options.names_from.c_str()))) {
    return fail(kWrongUsage,
                "'{}' is not a charset such as CP932, GBK or CP437; iconv -l lists them",
                printable(options.names_from));
  }
  return options;
}

Result<size_t> jobs_from(const Arguments& arguments) {
  if (!arguments.has("--jobs")) return kAutomaticJobs;
  const auto jobs = parse_number(arguments.get("--jobs"));
  if (!jobs || *jobs < 1 || *jobs > kMostJobs) {
    return fail(kWrongUsage, "--jobs takes a number from 1 to {}, not '{}'", kMostJobs,
                printable(arguments.get("--jobs")));
  }
  return *jobs;
}

struct CheckedSource {
  std::string name;  // that means the same to a daemon
  bool plain = false;
  bool is_directory = false;
};

Result<CheckedSource> check_local_source(const Arguments& arguments, const ArchiveOptions& limits,
                                         Console& console) {
  std::string source = arguments.get("SOURCE");
  struct stat status {};
  if (source != "-" && stat(source.c_str(), &status) != 0) return fail_errno("read", source);
  if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
    source = TRY(canonical_path(source));
    TRY(check_apart(source, TRY(store_of(arguments.get(kTarget.name)))));
    const bool plain = (S_ISDIR(status.st_mode) && arguments.has(kAsDirectory.name)) ||
                       !TRY(open_archive(source, limits));
    return CheckedSource{source, plain, S_ISDIR(status.st_mode)};
  }
  // A name like /dev/fd/63 means nothing to a daemon.
  if (source != "-") {
    const Descriptor pipe(open(source.c_str(), O_RDONLY | O_CLOEXEC));
    if (!pipe || dup2(pipe.get(), console.input()) < 0) return fail_errno("read", source);
  }
  return CheckedSource{"-"};
}

Result<CheckedSource> check_url_source(const Arguments& arguments, const ArchiveOptions& limits) {
  const std::string url = TRY(as_usage(canonical_url(arguments.get("SOURCE"))));
  const UrlSource opened = TRY(
      open_url_source(url, {.as_directory = arguments.has(kAsDirectory.name), .archive = limits}));
  return CheckedSource{url, opened.loose != nullptr, opened.is_folder};
}

// A daemon has its own environment, in which the same bucket may be another server's.
Status check_same_server(const Arguments& arguments) {
  const std::string here = TRY(place_of(arguments.get("SOURCE")));
  if (here == arguments.get(kPlaceArgument)) return {};
  return fail(EINVAL,
              "SOURCE is {}, but the process that serves the mount would read {}; unmount the "
              "store, or mount it with the same AWS settings",
              arguments.get(kPlaceArgument), here);
}

}  // namespace

std::vector<Parameter> source_parameters(const std::vector<Parameter>& own) {
  using enum Parameter::Kind;
  std::vector<Parameter> all{
      {kRequired, "SOURCE",
       "a directory, tar, zip, 7z, HAR or SequenceFiles, or a URL; - is standard input", "", true},
      kTarget};
  all.insert(all.end(), own.begin(), own.end());
  all.insert(
      all.end(),
      {{kOption, "--into", "the directory of the store that stands for SOURCE", "PATH"},
       kInclude,
       kExclude,
       kExcludeFrom,
       kOneFileSystem,
       {kOption, "--jobs", "read N files at once (1, or 48 while the source is slow; 32 at a URL)",
        "N"},
       kAsDirectory,
       {kOption, "--names-from", "convert the names in a zip or tar from this to UTF-8", "CHARSET"},
       {kOption, "--max-expansion",
        "refuse an archive that unpacks to over N times its size (500; 0 for any)", "N"},
       {kOption, "--failures", "list what fails here, not in the store's failures.txt", "FILE",
        true},
       {kOption, "--retry", "only what this list of failures names", "FILE", true},
       kRemoveSource,
       kJson});
  return all;
}

Result<int> check_source(const Arguments& typed, Console& console, const Runner& run) {
  Arguments arguments = TRY(with_target_resolved(typed));
  const ArchiveOptions limits = TRY(archive_options(arguments, console));
  TRY(jobs_from(arguments));
  if (arguments.has("--retry")) TRY(read_failure_list(arguments.get("--retry")));
  TRY(path_in_tree(arguments.get("--into")));
  const bool at_url = is_url(arguments.get("SOURCE"));
  const CheckedSource source = TRY(at_url ? check_url_source(arguments, limits)
                                          : check_local_source(arguments, limits, console));
  if (arguments.has(kRemoveSource.name) && !source.plain) {
    return fail(
        kWrongUsage,
        "--remove-source is for a plain directory; delete an archive yourself once it is verified");
  }
  if (arguments.has("--names-from") && source.is_directory) {
    return fail(kWrongUsage, "--names-from is for a zip or a tar, not for a directory");
  }
  arguments.given.push_back({"SOURCE", source.name});
  if (at_url) {
    const std::string place = TRY(place_of(source.name));
    arguments.given.push_back({std::string(kPlaceArgument), place});
  }
  return run(arguments, console);
}

void OpenSource::sum_up(Console& console, Json& json) const {
  unmatched->warn(console);
  if (remote != nullptr) report_notes(*remote, console, json);
}

Result<OpenSource> open_source(const Session& session, WillRead will_read, bool opens_late) {
  const Arguments& arguments = session.arguments;
  const std::string path = arguments.get("SOURCE");
  ArchiveOptions limits = TRY(archive_options(arguments, session.console));
  limits.may_use_disk = !session.volume.safeguards().is_encrypted();
  const auto unmatched = watch_patterns(arguments);
  Accepts accepts = TRY(filter_from(arguments, unmatched));
  const size_t jobs = TRY(jobs_from(arguments));
  // Also with --remove-source: what is left of a directory may come to look like an archive.
  const bool as_directory = arguments.has(kAsDirectory.name) || arguments.has(kRemoveSource.name);
  if (is_url(path)) {
    TRY(check_same_server(arguments));
    UrlSource opened = TRY(open_url_source(path, {jobs, as_directory, limits, session.volume.url(),
                                                  std::move(accepts), std::move(will_read)}));
    return OpenSource{std::move(opened.source), unmatched, opened.loose, opened.loose};
  }
  std::unique_ptr<Source> archive;
  if (path == "-") {
    archive = TRY(open_archive(session.console.input(), "standard input", limits));
  } else if (!as_directory) {
    archive = TRY(open_archive(path, limits));
  }
  if (archive) return OpenSource{filtered(std::move(archive), accepts), unmatched};

  const WalkOptions options{.accepts = std::move(accepts),
                            .one_file_system = arguments.has(kOneFileSystem.name),
                            .shunned = own_directories(session.volume.directory().path()),
                            .jobs = jobs,
                            .removes = arguments.has(kRemoveSource.name),
                            .opens_late = opens_late && !arguments.has(kRemoveSource.name)};
  auto walk = TRY(DirectorySource::open(path, options));
  DirectorySource* directory = walk.get();
  return OpenSource{counted(std::move(walk), path, options), unmatched, directory};
}

Result<int> report_transfer(Session& session, FailureList& failures, const Status& outcome,
                            Json& json, std::string& text) {
  const int status = TRY(failures.finish(outcome.has_value(), json, text));
  TRY(report(session, json.flag("complete", outcome.has_value()), text));
  TRY(outcome);
  return status;
}

}  // namespace packfs
