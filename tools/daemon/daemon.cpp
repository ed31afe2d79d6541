#include "tools/daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/logging.h"
#include "fusefs/attachment.h"
#include "fusefs/cache_refresher.h"
#include "fusefs/filesystem.h"
#include "fusefs/mountpoint.h"
#include "fusefs/serving_loop.h"
#include "packer/history/when.h"
#include "tools/daemon/background.h"
#include "tools/daemon/control.h"
#include "tools/daemon/metrics.h"
#include "tools/daemon/service_manager.h"

namespace packfs {
namespace {

using Session = std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)>;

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
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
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

// A local timeline stays readable while it is open; a remote one is gone once it has been merged.
bool trails_writer(Volume& volume, const MountOptions& options) {
  return options.follow_seconds > 0 ||
         (options.read_only && !volume.url().empty() && volume.live().unsealed().bytes == 0);
}

Result<std::optional<CommitNumber>> commit_to_show(Volume& volume, const MountOptions& options) {
  const std::string as_of =
      options.as_of.empty() && trails_writer(volume, options) ? "latest" : options.as_of;
  if (as_of.empty() || options.follow_seconds > 0) return std::optional<CommitNumber>();
  const CommitNumber commit = TRY(resolve_when(*volume.state(), as_of, volume.now()));
  TRY(volume.reader().view_at(commit));
  return std::optional(commit);
}

Result<Session> mount_session(const MountOptions& options, Filesystem& filesystem) {
  std::array<std::string, 3> words{"packfs", "-o", options.for_libfuse()};
  std::array<char*, 3> argv{words[0].data(), words[1].data(), words[2].data()};
  fuse_args arguments = FUSE_ARGS_INIT(static_cast<int>(argv.size()), argv.data());
  const fuse_lowlevel_ops operations = filesystem_operations();
  Session session(fuse_session_new(&arguments, &operations, sizeof operations, &filesystem),
                  fuse_session_destroy);
  fuse_opt_free_args(&arguments);
  if (!session) return fail(EINVAL, "libfuse refuses the options {}", words[2]);
  TRY(attach(session.get(), options));
  filesystem.session = session.get();
  return session;
}

void wait_for_end(const ServingLoop& loop, const Descriptor& signals,
                  const std::string& mountpoint) {
  std::array<pollfd, 2> waiting{{{loop.ended_fd(), POLLIN}, {signals.get(), POLLIN}}};
  TEMP_FAILURE_RETRY(poll(waiting.data(), waiting.size(), -1));
  // Programs that still have files open will get errors, but what they have written is kept.
  if (waiting[0].revents == 0 && find_mount(mountpoint)) std::ignore = flush_mappings(mountpoint);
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
  const std::string& name = options.url.empty() ? options.store : options.url;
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

  Filesystem filesystem{*volume, Nodes(*volume, TRY(commit_to_show(*volume, options)))};
  WritableVolume* const writable = filesystem.writable;
  if (writable != nullptr) {
    writable->bulk_editor().set_invalidator(
        [&](Ino ino, std::string_view name) { filesystem.invalidate(ino, name); });
    writable->admission().set_room_maker([&] { return Housekeeper(*writable).make_room(); });
  } else if (options.follow_seconds == 0) {
    filesystem.prefetcher.emplace(filesystem);
  }
  std::optional<Background> background;
  std::optional<Daemon> daemon;
  std::unique_ptr<ControlServer> control;
  RequestMeter meter;
  const bool metered = !options.metrics_address.empty();
  auto mounted = mount_session(options, filesystem);
  if (!mounted && writable != nullptr) log_failure(writable->close());
  Session session = TRY(std::move(mounted));
  Status started;
  {
    std::optional<CacheRefresher> refresher;
    if (trails_writer(*volume, options)) {
      refresher.emplace(filesystem, options.follow_seconds);
      filesystem.recover = [&](const Error& error) { return refresher->recover(error); };
      if (options.follow_seconds > 0) filesystem.most_name_seconds = 1;
    }
    const ServingLoop loop(session.get(), metered ? &meter : nullptr);
    if (writable != nullptr) {
      background.emplace(*writable);
      daemon.emplace(Daemon{*writable, options.mountpoint});
      auto server = ControlServer::start(
          options.store, [&] { return volume->settings().feed_group; },
          [&](const std::string& request, Caller caller, Console& console) {
            return run_command(*daemon, request, caller, console);
          });
      if (server) control = std::move(*server);
      if (!server) started = fail(server.error());
    }
    Result<std::shared_ptr<void>> metrics;
    if (started && metered) {
      metrics = serve_metrics(options.metrics_address, {*volume, meter, options.mountpoint});
      if (!metrics) started = fail(metrics.error());
    }
    if (started) {
      on_ready();
      log_info(fmt::format("mounted {} at {}", options.url.empty() ? options.store : options.url,
                           options.mountpoint));
      wait_for_end(loop, signals, options.mountpoint);
    }
    if (writable != nullptr) writable->announce_closing();
    metrics = {};
    // Both may be notifying the kernel, which can wait for requests to be served.
    control.reset();
    background.reset();
    filesystem.stop_notifying();
  }
  fuse_session_unmount(session.get());
  session.reset();
  log_failure(clear_dead_mounts(options.mountpoint, options.store,
                                /*keep=*/options.placeholder || !started ? 1 : 0));
  Status closed = writable != nullptr ? writable->close() : Status();
  TRY(started);
  // What could not be committed must at least be safe in the log.
  if (!closed) log_failure(writable->writer().sync());
  if (closed) log_info("unmounted " + options.mountpoint);
  return closed;
}

[[noreturn]] void be_daemon(const MountOptions& options, const CommandRunner& run_command,
                            int report_fd) {
  constexpr int kReport = STDERR_FILENO + 1;
  // Whatever else we inherited, such as a pipe or a lock, would stay open for as long as we live.
  dup2(report_fd, kReport);
  fcntl(kReport, F_SETFD, FD_CLOEXEC);
  closefrom(kReport + 1);
  setsid();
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
