#include "tools/daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/descriptor_limit.h"
#include "base/logging.h"
#include "fusefs/attachment.h"
#include "fusefs/mountpoint.h"
#include "packer/objects/remote/environment.h"
#include "tools/daemon/mount_service.h"
#include "tools/daemon/service_manager.h"

namespace packfs {
namespace {

void log_from_libfuse(fuse_log_level /*level*/, const char* format, va_list arguments) {
  std::array<char, 1024> text{};
  vsnprintf(text.data(), text.size(), format, arguments);
  log_error(trim(text.data()));
}

// The default says it on standard error, which a daemon has closed.
[[noreturn]] void log_and_abort() {
  std::string cause = "an internal error";
  try {
    if (const auto thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::exception& problem) {
    cause = problem.what();
  }
  log_error("the daemon ends, and leaves its mount dead: " + cause);
  abort();
}

// Returns what becomes readable on a signal to stop.
Descriptor prepare_process() {
  raise_descriptor_limit();
  // Overlays are built on one thread and freed on another; with an arena each, every thread would
  // keep its own peak.
  mallopt(M_ARENA_MAX, 2);
  fuse_set_log_func(log_from_libfuse);
  std::set_terminate(log_and_abort);
  signal(SIGPIPE, SIG_IGN);
  sigset_t stop;
  sigemptyset(&stop);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&stop, number);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  return Descriptor(signalfd(-1, &stop, SFD_CLOEXEC));
}

// A restart may come before the daemon that was told to stop has left the mountpoint.
void wait_for_predecessor(const MountOptions& options) {
  using namespace std::chrono_literals;
  const auto serving = [&] {
    const auto mount = find_mount(options.mountpoint);
    return mount && mount->store == options.store && !is_dead(*mount) ? mount : std::nullopt;
  };
  if (const auto mount = serving(); mount && !mount->read_only) {
    std::ignore = StoreDirectory(system_disk(), options.store).lock("packfs mount");
    return;
  }
  // A reader holds no lock, and has nothing to finish.
  for (auto waited = 0ms; waited < 2s && serving(); waited += 10ms) {
    std::this_thread::sleep_for(10ms);
  }
}

Status start_logging(const MountOptions& options) {
  set_log_level(options.log_level);
  if (options.log_file.empty()) return {};
  // The daemon would wait for itself.
  if (is_within(TRY(canonical_path(options.log_file)), options.mountpoint)) {
    return fail(EINVAL, "the log {} cannot be in the mount", options.log_file);
  }
  return log_to_file(options.log_file);
}

Result<std::unique_ptr<Volume>> open_volume(const MountOptions& options) {
  const bool expected = has_had_store(options.mountpoint);
  VolumeOptions volume_options = options.volume;
  volume_options.create = !options.read_only && !expected;
  volume_options.holder = "mounted at " + options.mountpoint;
  const std::string& name = options.store_name();
  auto volume = [&]() -> Result<std::unique_ptr<Volume>> {
    if (options.read_only) return open_reader(name, volume_options, options.remote);
    return TRY(open_writer(name, volume_options, options.remote));
  }();
  if (!expected || !volume.failed_with(ENOENT)) return volume;
  return fail(ENOENT,
              "{0}; {1} has had a store, so none is made. Is its disk mounted? To start anew, "
              "unmount {1} and remove it, after 'chattr -i {1}'",
              volume.error().message, options.mountpoint);
}

Status serve(const MountOptions& options, const CommandRunner& run_command,
             const std::function<void()>& on_ready) {
  const Descriptor signals = prepare_process();
  TRY(start_logging(options));
  TRY(restore_placeholder(options));
  const auto volume = TRY(open_volume(options));

  MountService service(options, *volume, run_command);
  if (Status started = service.start(); !started) {
    log_failure(service.stop());
    return started;
  }
  on_ready();
  log_info(fmt::format("mounted {} at {}", options.store_name(), options.mountpoint));
  service.wait(signals.get());
  TRY(service.stop());
  log_info("unmounted " + options.mountpoint);
  return {};
}

[[noreturn]] void be_daemon(const MountOptions& options, const CommandRunner& run_command,
                            int report_fd) {
  constexpr int kReport = STDERR_FILENO + 1;
  // Whatever else we inherited, such as a pipe or a lock, would stay open for as long as we live.
  dup2(report_fd, kReport);
  fcntl(kReport, F_SETFD, FD_CLOEXEC);
  closefrom(kReport + 1);
  setsid();
  anchor_variables();
  std::ignore = chdir("/");
  if (options.log_file.empty()) log_to_syslog();
  bool ready = false;
  const auto report = [](const Error& error) {
    const std::string bytes = encode(static_cast<uint64_t>(error.code)) + error.message;
    std::ignore = write(kReport, bytes.data(), bytes.size());
    close(kReport);
  };
  const Status served = serve(options, run_command, [&] {
    const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
    ready = true;
    report({.code = 0});
  });
  if (ready) {
    log_failure(served);
  } else {
    report(served.error());
  }
  _exit(served ? 0 : 1);
}

}  // namespace

Status run_daemon(const MountOptions& options, const CommandRunner& run_command) {
  wait_for_predecessor(options);
  TRY(check_mountpoint(options.mountpoint, options.store));
  if (options.foreground) {
    return serve(options, run_command, [] { notify_service_manager("READY=1"); });
  }

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("start", "the daemon");
  const Descriptor reports(ends[0]);
  const pid_t child = fork();
  if (child == 0) be_daemon(options, run_command, ends[1]);
  close(ends[1]);
  if (child < 0) return fail_errno("start", "the daemon");

  std::string report(16 * kKiB, '\0');
  const ssize_t got = TEMP_FAILURE_RETRY(read(reports.get(), report.data(), report.size()));
  if (got <= 0) return fail(EIO, "the daemon died while it started; try again with -f");
  Decoder in(std::string_view(report).substr(0, got));
  const auto code = static_cast<int>(in.varint());
  if (code == 0) return {};
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return fail(code, "{}", in.rest());
}

}  // namespace packfs
