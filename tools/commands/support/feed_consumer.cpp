#include "tools/commands/support/feed_consumer.h"

#include <algorithm>
#include <array>
#include <thread>

namespace packfs {
namespace {

constexpr std::chrono::milliseconds kFollowInterval{250};

class PositionConsole final : public Console {
 public:
  PositionConsole(Console& user, bool follows) : user_(user), follows_(follows) {}

  Status print(std::string_view text) override { return user_.print(text); }
  void complain(std::string_view line) override { user_.complain(line); }
  void show_progress(std::string_view line) override { user_.show_progress(line); }
  // Ctrl-C is how a follower ends, between two rounds, and is no failure.
  bool interrupted() override { return user_.interrupted() && !follows_; }
  void reached(std::string_view place) override { position = place; }

  std::string position;

 private:
  Console& user_;
  const bool follows_;
};

std::string pending_path(const std::string& cursor) { return cursor + ".pending"; }

Status check_usage(const Arguments& arguments) {
  using Pair = std::pair<std::string_view, std::string_view>;
  for (const auto& [one, other] :
       {Pair{"--json", "--null"}, Pair{"--all", "--since"}, Pair{"--all", "--until"},
        Pair{"--catch-up", "--until"}, Pair{"--follow", "--until"}, Pair{"--follow", "--peek"},
        Pair{"--peek", "--ack"}, Pair{"--existing-files", "--with-deleted"}}) {
    if (arguments.has(one) && arguments.has(other))
      return fail(kWrongUsage, "{} and {} do not go together", one, other);
  }
  for (const auto& [option, needed] :
       {Pair{"--peek", "--cursor"}, Pair{"--ack", "--cursor"}, Pair{"--with-deleted", "--null"},
        Pair{"--existing-files", "--null"}}) {
    if (arguments.has(option) && !arguments.has(needed))
      return fail(kWrongUsage, "{} needs {}", option, needed);
  }
  return {};
}

// Between two daemons, a mountpoint is dead or bare, and a store is closed to the feed's group.
bool may_be_restarting(const Error& error) {
  return std::ranges::count(std::array{ENOENT, ENOTCONN, EACCES, ECONNREFUSED}, error.code) > 0;
}

Result<int> acknowledge(const std::string& cursor) {
  const Status moved = system_disk().rename(pending_path(cursor), cursor, /*replace=*/true);
  if (moved.failed_with(ENOENT))
    return fail(ENOENT, "there is nothing to acknowledge for {}; --peek comes first", cursor);
  TRY(moved);
  TRY(system_disk().sync_directory(parent_path(cursor)));
  return 0;
}

}  // namespace

Result<int> consume_feed(const Arguments& arguments, Console& console, const Runner& run_on_store) {
  TRY(check_usage(arguments));
  Disk& disk = system_disk();
  const std::string cursor = arguments.get("--cursor");
  if (arguments.has("--ack")) return acknowledge(cursor);
  std::optional<std::string> position;
  if (arguments.has("--cursor")) {
    // An --ack after a failure must not take up an older run's position.
    TRY(disk.remove(pending_path(cursor)));
    if (disk.exists(cursor)) position = trim(TRY(disk.read_file(cursor)));
  }
  if (!position && !arguments.has("--since") && !arguments.has("--all")) {
    return fail(kWrongUsage,
                "say where to start: --since WHEN, --all, or a --cursor file that exists");
  }

  const bool follows = arguments.has("--follow");
  bool has_worked = false;
  bool waiting = false;
  while (true) {
    Arguments request = arguments;
    if (position) request.given.push_back({std::string(kPositionArgument), *position});
    PositionConsole listener(console, follows);
    auto status = run_on_store(request, listener);
    if (follows && !status &&
        (status.failed_with(ECONNRESET) || (has_worked && may_be_restarting(status.error())))) {
      if (!std::exchange(waiting, true))
        console.complain("waiting for the store to come back: " + status.error().message);
    } else {
      if (TRY(status) != 0) return status;
      has_worked = true;
      waiting = false;
      if (arguments.has("--peek")) {
        TRY(disk.replace_file(pending_path(cursor), listener.position + "\n"));
      } else if (!cursor.empty() && position != listener.position) {
        TRY(disk.replace_file(cursor, listener.position + "\n"));
      }
      position = listener.position;
    }
    if (!follows || console.interrupted()) return 0;
    std::this_thread::sleep_for(kFollowInterval);
  }
}

}  // namespace packfs
