#include "packer/objects/remote/aws_credentials.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "base/calendar.h"
#include "base/descriptor.h"
#include "base/logging.h"
#include "base/text.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

constexpr int64_t kRenewEarlySeconds = 5 * kMinute;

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

Result<AwsKey> checked(AwsKey key, std::string_view source) {
  if (key.id.empty() || key.secret.empty())
    return fail(EACCES, "{} must give both an access key id and a secret access key", source);
  // They go into headers.
  if ((key.id + key.secret + key.session_token).find_first_of("\r\n") != std::string::npos)
    return fail(EACCES, "a credential in {} has a line break", source);
  return key;
}

AwsKey key_in(AwsSection section) {
  return {section["aws_access_key_id"], section["aws_secret_access_key"],
          section["aws_session_token"]};
}

}  // namespace

Result<AwsKey> parse_process_output(std::string_view json) {
  auto parsed = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object() || parsed["Version"] != 1)
    return fail(EACCES, "its output is not a JSON object with \"Version\": 1");
  const auto text = [&](const char* name) {
    return parsed[name].is_string() ? parsed[name].get<std::string>() : "";
  };
  AwsKey key{text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken")};
  if (!parsed["Expiration"].is_null()) {
    const auto time = parse_time(text("Expiration"), system_time());
    if (!time || !*time) return fail(EACCES, "its Expiration is not an ISO 8601 time");
    key.expiry = (*time)->seconds;
  }
  return checked(std::move(key), "its output");
}

AwsCredentials::AwsCredentials(AwsProfile profile, RemoteOptions options)
    : profile_(std::move(profile)),
      options_(std::move(options)),
      from_variables_{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                      variable("AWS_SESSION_TOKEN")} {}

Result<AwsKey> AwsCredentials::get() {
  std::unique_lock lock(mutex_);
  const auto usable = [&] {
    return key_ && key_->expiry.value_or(INT64_MAX) > system_time().seconds;
  };
  if (usable() && (loading_ || system_time().seconds < renew_at_)) return key_;
  if (loading_) {
    const uint64_t awaited = loads_;
    loaded_.wait(lock, [&] { return loads_ != awaited; });
    return key_;
  }
  loading_ = true;
  lock.unlock();
  Result<AwsKey> fresh = load();
  lock.lock();
  if (!fresh && usable()) {
    log_warning(fresh.error().message);
  } else {
    key_ = std::move(fresh);
  }
  renew_at_ = INT64_MAX;
  if (key_ && key_->expiry) {
    const int64_t left = *key_->expiry - system_time().seconds;
    renew_at_ = *key_->expiry - std::min(kRenewEarlySeconds, left / 2);
  }
  loading_ = false;
  ++loads_;
  loaded_.notify_all();
  return key_;
}

void AwsCredentials::distrust(const AwsKey& refused) {
  const std::lock_guard lock(mutex_);
  if (key_ && *key_ == refused) key_ = fail(EACCES);
}

Result<AwsKey> AwsCredentials::load() const {
  if (!from_variables_.id.empty() || !from_variables_.secret.empty())
    return checked(from_variables_, "the environment");
  const auto keys = profile_.read();
  if (!keys) return fail(EACCES, "{}", keys.error().message);
  const std::string source = fmt::format("the AWS profile '{}'", printable(profile_.name()));
  for (const char* key : {"role_arn", "sso_session", "sso_start_url"}) {
    if (keys->get(key).empty()) continue;
    return fail(EACCES,
                "{} has {}, which is not supported; use another profile with 'credential_process = "
                "aws configure export-credentials --profile {}'",
                source, key, printable(profile_.name()));
  }
  if (keys->credentials.contains("aws_access_key_id"))
    return checked(key_in(keys->credentials), source);
  if (const std::string command = keys->get("credential_process"); !command.empty()) {
    const auto output = output_of(command, options_);
    Result<AwsKey> key = output ? parse_process_output(*output) : fail(output.error());
    if (key || key.failed_with(ECANCELED)) return key;
    return fail(EACCES, "the credential_process of {} failed: {}", source, key.error().message);
  }
  if (keys->config.contains("aws_access_key_id")) return checked(key_in(keys->config), source);
  return fail(EACCES,
              "there are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
              "put keys or a credential_process in {}",
              source);
}

}  // namespace packfs
