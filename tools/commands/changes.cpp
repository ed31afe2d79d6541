#include "packer/history/feed.h"
#include "packer/history/when.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/feed_consumer.h"
#include "tools/commands/support/patterns.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

std::string format_event(const Arguments& arguments, const Commit& commit, const Event& event) {
  const std::string_view kind = event.kind_name();
  const bool renamed = event.kind == Event::Kind::kRenamed;
  const bool directory = event.type == Event::Type::kDirectory;
  if (arguments.has("--null")) {
    if (arguments.has("--with-deleted"))
      return (renamed ? event.from + '\0' : "") + event.path + '\0';
    return directory || event.kind == Event::Kind::kDeleted ? "" : event.path + '\0';
  }
  if (!arguments.has(kJson.name)) {
    return fmt::format("{}\t{}{}{}\n", kind, renamed ? printable(event.from) + "\t" : "",
                       printable(event.path), directory ? "/" : "");
  }
  Json json;
  json.number("commit", commit.number)
      .text("time", format_time(commit.time))
      .text("change", kind)
      .text("type", event.type_name())
      .text("path", event.path);
  if (renamed) json.text("from", event.from);
  return json.line();
}

// A position ends in this mark of the PATH that it was reached with. That vouches for the PATH, so
// that a consumer outlives the deletion of its directory.
std::string mark_of(const std::string& path) { return fmt::format(" /{:016x}", checksum(path)); }

Status check_path_is_known(const Session& session, const std::string& path) {
  const std::string position = session.arguments.get(kPositionArgument);
  const bool unmarked = !position.empty() && position.find('/') == std::string::npos;
  if (unmarked || position.ends_with(mark_of(path)) || session.arguments.has("--allow-missing") ||
      TRY(is_in_tree_or_feed(session.volume, path, progress_on(session.console)))) {
    return {};
  }
  return fail(ENOENT,
              "there is no '{}' in the store, nor in its feed; if it is still to be made, add "
              "--allow-missing",
              printable(path));
}

Result<FeedQuery> query_from(const Session& session) {
  const Arguments& arguments = session.arguments;
  const State::Pointer state = session.volume.state();
  const auto when = [&](std::string_view name) {
    return as_usage(resolve_when(*state, arguments.get(name), session.volume.now(),
                                 /*as_start=*/name == "--since"));
  };
  FeedQuery query{.filter = path_filter_from(arguments, TRY(session.path())),
                  .rename_implies_write = arguments.has("--null"),
                  .progress = progress_on(session.console)};
  if (arguments.has("--settled"))
    query.settled_seconds = TRY(as_usage(parse_duration(arguments.get("--settled"))));
  if (arguments.has("--until")) query.until = TRY(when("--until"));
  if (arguments.has(kPositionArgument)) {
    const std::string position = arguments.get(kPositionArgument);
    query.after = TRY(parse_feed_position(*state, position.substr(0, position.find('/'))));
  } else if (arguments.has("--since")) {
    const auto since = when("--since");
    // A time before all known commits is before the feed as well.
    query.after = since.failed_with(ERANGE) && arguments.has("--catch-up") ? 0 : TRY(since);
    if (query.until < query.after) return fail(kWrongUsage, "--until is before --since");
  }
  return query;
}

// Not by the live tree: a name that is gone from that may return before a commit, with no event.
Result<bool> is_committed_file(const Volume& volume, const std::string& path) {
  const State::Pointer state = volume.state();
  const auto inode = Tree(*state).resolve(path);
  return !inode.failed_with(ENOENT) && TRY(inode).is_file();
}

Result<int> run_changes(Session& session) {
  const Arguments& arguments = session.arguments;
  const FeedQuery query = TRY(query_from(session));
  TRY(check_path_is_known(session, query.filter.below));
  const bool only_existing = arguments.has("--existing-files");
  BufferedOutput output(session.console);
  const auto print = [&](const Commit& commit, const Event& event) -> Status {
    if (only_existing && !TRY(is_committed_file(session.volume, event.path))) return {};
    return output.add(format_event(arguments, commit, event));
  };
  const bool lists_all = arguments.has("--all") && !arguments.has(kPositionArgument);
  auto reached = lists_all ? list_born_since(session.volume, query, print)
                           : read_feed(session.volume, query, print);
  if (reached.failed_with(ERANGE)) {
    if (!arguments.has("--catch-up")) {
      return fail(
          ERANGE,
          "{}. With --catch-up it lists the live files born since then, but deletions are lost",
          reached.error().message);
    }
    session.console.complain(
        "catching up from the live files; deletions in the gap are not listed");
    reached = list_born_since(session.volume, query, print);
  }
  const std::string position = TRY(feed_position(*session.volume.state(), TRY(reached)));
  TRY(output.flush());
  session.console.reached(position + mark_of(query.filter.below));
  return 0;
}

}  // namespace

Command changes_command() {
  using enum Parameter::Kind;
  return {
      .name = "changes",
      .summary = "List what was created, modified, renamed and deleted",
      .example = "packfs changes ./landing events --cursor events.cursor --all --exclude-temporary",
      .parameters =
          {kTarget,
           {kOptional, "PATH", "only below this directory"},
           {kOption, "--since", std::string(kWhenHelp), "WHEN"},
           {kOption, "--until", "stop at this commit", "WHEN"},
           {kFlag, "--all", "start with a listing of the whole tree"},
           {kFlag, "--follow", "go on with new commits until interrupted"},
           {kOption, "--cursor", "resume from this file, and advance it after printing", "FILE"},
           {kFlag, "--peek", "do not advance the cursor until --ack"},
           {kFlag, "--ack", "advance the cursor past what --peek printed"},
           {kFlag, "--catch-up", "if the feed does not reach back, list the files born since"},
           {kFlag, "--allow-missing", "accept a PATH that has not been made yet"},
           kInclude,
           kExclude,
           kExcludeFrom,
           kExcludeTemporary,
           {kOption, "--settled", "hold back files until they are unchanged for this long",
            "DURATION"},
           {kFlag, "--json", "JSON Lines"},
           {kFlag, "--null", "only the names of new and changed files, each ended by NUL"},
           {kFlag, "--existing-files", "with --null: only regular files that are still there"},
           {kFlag, "--with-deleted", "with --null: directories and names that are gone, too"}},
      .on_store = run_changes,
      .access =
          [](const Arguments& given) {
            return given.has("--settled") ? Access::kRead : Access::kReadCommitted;
          },
      .around = consume_feed,
      .open_to_feed_group = true};
}

}  // namespace packfs
