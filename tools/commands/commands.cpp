#include "tools/commands/commands.h"

#include <algorithm>

#include "base/time_zone.h"
#include "tools/cli/parser.h"
#include "tools/cli/terminal.h"
#include "tools/client/control_client.h"
#include "tools/client/edits.h"
#include "tools/client/nesting.h"
#include "tools/commands/support/keys.h"
#include "tools/commands/support/patterns.h"
#include "tools/daemon/control.h"

namespace packfs {
namespace {

// Tells a daemon in which zone to read and print times.
constexpr std::string_view kZoneArgument = "time zone";

Result<const Command*> find_command(const std::string& name) {
  const auto found = std::ranges::find(all_commands(), name, &Command::name);
  if (found == all_commands().end()) {
    return fail(ENOTSUP, "the daemon does not know '{}'; mount the store again", printable(name));
  }
  return &*found;
}

int exit_status(const Result<int>& outcome, Console& console) {
  if (outcome) return *outcome;
  console.complain(outcome.error().message);
  return outcome.error().code == kWrongUsage ? 2 : 1;
}

Result<int> run_embedded(const Command& command, const std::string& store,
                         const Arguments& arguments, Console& console) {
  const Access access = arguments.has(kDryRun.name) ? Access::kRead : command.access(arguments);
  if (access < Access::kWrite) {
    const auto volume =
        TRY(open_reader(store, {.committed_only = access == Access::kReadCommitted}));
    Session session{*volume, console, arguments};
    return command.on_store(session);
  }
  if (access == Access::kCreate && process_keyring().was_given_any()) {
    const auto locked = open_without_key(store);
    if (locked.failed_with(ENOENT)) return no_store_to_unlock(store);
    if (locked && !locked->safeguards->is_encrypted()) TRY(check_no_key_is_meant(store));
  }
  const auto volume = TRY(open_writer(
      store, {.create = access == Access::kCreate, .holder = "packfs " + command.name}));
  Session session{*volume, console, arguments};
  return close_after(*volume, command.on_store(session), console);
}

std::string request_for(Arguments arguments) {
  static const std::string zone = encode(TimeZone::of_process());
  arguments.given.push_back({std::string(kZoneArgument), zone});
  return encode(arguments);
}

Result<int> dispatch(const Arguments& arguments, Console& console) {
  const Command& command = *TRY(find_command(arguments.command));
  if (command.on_store == nullptr) return command.alone(arguments, console);
  const std::string store = TRY(store_of(arguments.get(kTarget.name)));
  if (const auto status = TRY(run_in_daemon(store, request_for(arguments), console)))
    return *status;
  if (command.alone != nullptr) return command.alone(arguments, console);
  return run_embedded(command, store, arguments, console);
}

Result<int> run_as_user(Arguments arguments, Console& console) {
  const Command& command = *TRY(find_command(arguments.command));
  TRY(load_keys(arguments));
  TRY(read_pattern_files(arguments));
  return command.around != nullptr ? command.around(arguments, console, dispatch)
                                   : dispatch(arguments, console);
}

// People take any path in a mount for a TARGET.
std::string hint_for_target(const Arguments& arguments) {
  const auto place = place_in_mount(arguments.get(kTarget.name));
  if (!place || arguments.has("SOURCE")) return "";
  return fmt::format("; name the mount {} as TARGET, and give '{}' as the path in it",
                     printable(place->mountpoint), printable(place->path));
}

Result<int> serve(Daemon& daemon, const std::string& request, Caller caller, Console& console) {
  const Arguments arguments = TRY(decode<Arguments>(request));
  if (arguments.command == kEditRequest)
    return caller == Caller::kOwner ? serve_edit(daemon.volume, console)
                                    : fail(EACCES, "{}", kOwnerOnly);
  const Command& command = *TRY(find_command(arguments.command));
  if (command.on_store == nullptr)
    return fail(EINVAL, "'{}' does not run in a daemon", command.name);
  if (caller != Caller::kOwner && !command.open_to_feed_group)
    return fail(EACCES, "{}", kOwnerOnly);
  const LocalZoneScope zone(decode<TimeZone>(arguments.get(kZoneArgument)).value_or(TimeZone()));
  Session session{daemon.volume, console, arguments, &daemon};
  return command.on_store(session);
}

std::vector<Command> with_key_parameters(std::vector<Command> commands) {
  for (Command& each : commands)
    each.parameters.insert(each.parameters.end(), {kIdentity, kPassphraseFile});
  return commands;
}

}  // namespace

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = with_key_parameters(
      {init_command(),   mount_command(),    umount_command(),  restart_command(), status_command(),
       flush_command(),  config_command(),   key_command(),     compact_command(), clean_command(),
       log_command(),    snapshot_command(), changes_command(), restore_command(), expire_command(),
       rm_command(),     erase_command(),    analyze_command(), import_command(),  verify_command(),
       export_command(), ls_command(),       cat_command(),     find_command(),    du_command(),
       copy_command(),   locate_command(),   job_command(),     survey_command(),  task_command(),
       token_command(),  check_command(),    repair_command(),  upgrade_command(), doctor_command(),
       manual_command()});
  return commands;
}

int run_command_line(std::vector<std::string> words) {
  std::vector<Syntax> syntax;
  for (const Command& each : all_commands())
    syntax.push_back({each.name, each.summary, each.example, each.parameters});
  Terminal console;
  const auto parsed = parse_command_line(syntax, std::move(words), console);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& arguments = std::get<Arguments>(parsed);
  Result<int> outcome = run_as_user(arguments, console);
  if (outcome.failed_with(ENOENT)) outcome.error().message += hint_for_target(arguments);
  return exit_status(outcome, console);
}

int run_request(Daemon& daemon, const std::string& request, Caller caller, Console& console) {
  return exit_status(serve(daemon, request, caller, console), console);
}

}  // namespace packfs
