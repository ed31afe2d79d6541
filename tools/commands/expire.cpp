#include "packer/history/expire.h"

#include <algorithm>

#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

const std::vector<std::string_view> kBy{"arrival", "mtime", "partition"};

Result<int> list_rules(Session& session) {
  std::vector<Json> rules;
  std::string text;
  for (const ExpiryRule& rule : TRY(standing_rules(*session.volume.state()))) {
    const std::string_view by = kBy.at(static_cast<size_t>(rule.by));
    rules.emplace_back()
        .text("path", rule.path)
        .number("older_than_seconds", rule.older_than_seconds)
        .text("by", by);
    text += fmt::format("/{}: older than {}, by {}\n", printable(rule.path),
                        format_duration(rule.older_than_seconds), by);
  }
  return report(session, Json().objects("rules", rules),
                text.empty() ? "no standing rules\n" : text);
}

Result<ExpiryRule> rule_from(const Session& session) {
  const Arguments& arguments = session.arguments;
  const std::string age = arguments.get("--older-than");
  if (age.empty()) return fail(kWrongUsage, "give the age with its unit, like --older-than 30d");
  const std::string by = arguments.has("--by") ? arguments.get("--by") : "arrival";
  const auto found = std::ranges::find(kBy, by);
  if (found == kBy.end())
    return fail(kWrongUsage, "--by is arrival, mtime or partition{}", suggestion(by, kBy));
  const uint64_t seconds = TRY(as_usage(parse_unambiguous_duration(age)));
  return ExpiryRule{TRY(session.path()), seconds, static_cast<ExpiryRule::By>(found - kBy.begin())};
}

Result<int> expire_now(Session& session, const ExpiryRule& rule, bool dry_run) {
  const bool lists = dry_run && !session.arguments.has(kJson.name);
  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;
  std::vector<Json> paths;
  BufferedOutput output(session.console);
  const TellExpired tell = [&](auto& path, const Inode& inode) {
    ++(inode.is_directory() ? directories : files);
    if (inode.is_file()) bytes += inode.size;
    if (dry_run && !lists) paths.emplace_back().text("path", path);
    return lists ? output.add(printable(path) + (inode.is_directory() ? "/\n" : "\n")) : Status();
  };
  const Progress progress = progress_on(session.console);
  TRY(dry_run ? preview_expiry(session.volume, rule, progress, tell)
              : expire(*TRY(session.writable()), rule, progress, tell));
  TRY(output.flush());
  Json json;
  json.number("files", files).number("directories", directories).number("logical_bytes", bytes);
  if (dry_run) json.objects("paths", paths);
  return report(
      session, json,
      fmt::format("{} {} files ({}) and {} directories\n", dry_run ? "would delete" : "deleted",
                  files, format_size(bytes), directories));
}

Result<int> run_expire(Session& session) {
  const Arguments& arguments = session.arguments;
  const bool dry_run = arguments.has(kDryRun.name);
  if (!arguments.has("PATH")) {
    if (arguments.has("--older-than") || arguments.has("--cancel")) {
      return fail(kWrongUsage, "name the PATH; '/' is the whole tree");
    }
    return list_rules(session);
  }
  if (arguments.get("PATH").empty())
    return fail(kWrongUsage, "PATH is empty; '/' is the whole tree");
  if (arguments.has("--cancel")) {
    if (!dry_run) TRY(cancel_standing_rule(*TRY(session.writable()), TRY(session.path())));
    return list_rules(session);
  }
  const ExpiryRule rule = TRY(rule_from(session));
  if (arguments.has("--standing") && !dry_run) {
    TRY(set_standing_rule(*TRY(session.writable()), rule));
    return list_rules(session);
  }
  if (WritableVolume* writable = as_writable(session.volume)) TRY(writable->committer().seal());
  return expire_now(session, rule, dry_run);
}

}  // namespace

Command expire_command() {
  using enum Parameter::Kind;
  return {
      .name = "expire",
      .summary = "Delete old files, once or by a standing rule; without PATH, list the rules",
      .example = "packfs expire ./landing events --older-than 30d --standing",
      .parameters = {kTarget,
                     {kOptional, "PATH", "the directory to look in"},
                     {kOption, "--older-than", "the age at which to delete", "DURATION"},
                     {kOption, "--by",
                      "arrival (the default), mtime, or the date in a partition's name", "WHAT"},
                     {kFlag, "--standing", "keep doing it while the store is mounted"},
                     {kFlag, "--cancel", "remove the standing rule of PATH"},
                     kDryRun,
                     kJson},
      .on_store = run_expire,
      .access = [](const Arguments& given) {
        return given.has("PATH") ? Access::kWrite : Access::kRead;
      }};
}

}  // namespace packfs
