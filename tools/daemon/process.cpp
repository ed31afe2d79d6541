#include "tools/daemon/process.h"

#include <fuse_log.h>
#include <malloc.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>

#include "base/descriptor_limit.h"
#include "fusefs/attachment.h"
#include "fusefs/mounts/mountpoint.h"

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
  log_error("the process ends: " + cause);
  abort();
}

}  // namespace

void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) std::ignore = open("/dev/null", O_RDWR);
  }
}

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

Status start_logging(const MountOptions& options) {
  set_log_level(options.log_level);
  if (options.log_file.empty()) {
    if (!options.foreground) log_to_syslog();
    return {};
  }
  // The daemon would wait for itself.
  if (is_within(TRY(canonical_path(options.log_file)), options.mountpoint)) {
    return fail(EINVAL, "the log {} cannot be in the mount", options.log_file);
  }
  return log_to_file(options.log_file);
}

void leave_terminal() {
  const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
}

Result<std::unique_ptr<Volume>> open_volume(const MountOptions& options) {
  const bool expected = has_had_store(options.mountpoint);
  VolumeOptions volume_options = options.volume;
  volume_options.create = !options.read_only && !expected;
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

}  // namespace packfs
