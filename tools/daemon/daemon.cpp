#include "tools/daemon/daemon.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <thread>

#include "base/logging.h"
#include "fusefs/attachment.h"
#include "fusefs/keeper/keeper.h"
#include "fusefs/mounts/mountpoint.h"
#include "packer/objects/remote/environment.h"
#include "tools/daemon/mount_service.h"
#include "tools/daemon/process.h"
#include "tools/daemon/service_manager.h"

namespace packfs {
namespace {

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

Status serve_reader(const MountOptions& options, int stop_fd,
                    const std::function<void()>& on_ready) {
  const auto volume = TRY(open_volume(options));
  RequestSlots slots;
  MountService service(options, *volume, slots, nullptr);
  if (Status started = service.start(); !started) {
    log_failure(service.stop());
    return started;
  }
  on_ready();
  service.wait(stop_fd);
  return service.stop();
}

Status serve(const MountOptions& options, const std::string& program,
             const std::function<void()>& on_ready) {
  const Descriptor signals = prepare_process();
  TRY(start_logging(options));
  TRY(restore_placeholder(options));
  const auto announce = [&] {
    on_ready();
    log_info(fmt::format("mounted {} at {}", options.store_name(), options.mountpoint));
  };
  const std::vector<std::string> words{
      "packfs", "mount", "--worker", "--", options.store_name(), options.mountpoint};
  TRY(options.read_only
          ? serve_reader(options, signals.get(), announce)
          : keep_mount({program, words, options.to_orders(), signals.get(), announce}));
  log_info("unmounted " + options.mountpoint);
  return {};
}

[[noreturn]] void be_daemon(const MountOptions& options, const std::string& program,
                            int report_fd) {
  constexpr int kReport = STDERR_FILENO + 1;
  // Whatever else we inherited, such as a pipe or a lock, would stay open for as long as we live.
  dup2(report_fd, kReport);
  fcntl(kReport, F_SETFD, FD_CLOEXEC);
  closefrom(kReport + 1);
  setsid();
  anchor_variables();
  std::ignore = chdir("/");
  bool ready = false;
  const auto report = [](const Error& error) {
    const std::string bytes = encode(static_cast<uint64_t>(error.code)) + error.message;
    std::ignore = write(kReport, bytes.data(), bytes.size());
    close(kReport);
  };
  const Status served = serve(options, program, [&] {
    leave_terminal();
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

Status run_daemon(const MountOptions& options) {
  // By the name that it was run with, as an upgrade may turn a link.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::string program = anchored(reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
  fill_standard_descriptors();
  wait_for_predecessor(options);
  TRY(check_mountpoint(options.mountpoint, options.store));
  if (options.foreground) {
    return serve(options, program, [] { notify_service_manager("READY=1"); });
  }

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("start", "the daemon");
  const Descriptor reports(ends[0]);
  const pid_t child = fork();
  if (child == 0) be_daemon(options, program, ends[1]);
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
