#include "packer/objects/remote/aws_process.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "base/descriptor.h"
#include "base/text.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

// In a process group of its own, and with no way to show a secret but `output`.
Result<pid_t> spawn_shell(std::string command, const Descriptor& output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  // Without HOME the shell would not expand a ~.
  command.insert(0, "export HOME=\"$1\"; shift; ");
  std::string home = home_directory();
  char shell[] = "/bin/sh", flag[] = "-c";
  char* const arguments[] = {shell, flag, command.data(), shell, home.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, shell, &files, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail(error);
  return child;
}

Result<std::string> output_of(const std::string& command, const RemoteOptions& options) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return fail(errno);
  const Descriptor from(ends[0]);
  const pid_t child = TRY(spawn_shell(command, Descriptor(ends[1])));
  const auto deadline = std::chrono::steady_clock::now() + options.patience;
  std::string output;
  std::optional<int> status;
  pollfd readable{from.get(), POLLIN, 0};
  while (std::chrono::steady_clock::now() < deadline && !options.stop.stop_requested() &&
         output.size() < kMiB) {
    if (poll(&readable, 1, /*timeout=*/status ? 0 : 10) > 0) {
      char piece[4096];
      const ssize_t got = TEMP_FAILURE_RETRY(read(from.get(), piece, sizeof piece));
      if (got > 0) output.append(piece, static_cast<size_t>(got));
      if (got <= 0) readable.fd = -1;
    } else if (status) {
      if (*status == 0) return output;
      return fail(EIO, "it ended with status {}",
                  WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status));
    } else if (int ended = 0; waitpid(child, &ended, WNOHANG) != 0) {
      status = ended;
    }
  }
  if (!status) {
    kill(-child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  }
  if (options.stop.stop_requested()) return fail(ECANCELED);
  return fail(EIO, "it did not finish");
}

}  // namespace

Result<AwsKey> key_from_process(const std::string& command, const RemoteOptions& options) {
  return parse_process_output(TRY(output_of(command, options)));
}

Result<AwsKey> parse_process_output(std::string_view text) {
  auto parsed = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object() || parsed["Version"] != 1)
    return fail(EACCES, "its output is not a JSON object with \"Version\": 1");
  const auto field = [&](const char* name) {
    return parsed[name].is_string() ? parsed[name].get<std::string>() : "";
  };
  if (!parsed["Expiration"].is_null() && !parsed["Expiration"].is_string())
    return fail(EACCES, "the Expiration in its output is not an ISO 8601 time");
  return checked_key({field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")},
                     "its output", field("Expiration"));
}

}  // namespace packfs
