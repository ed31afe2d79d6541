#pragma once

#include <memory>
#include <optional>

#include "fusefs/cache_refresher.h"
#include "fusefs/filesystem.h"
#include "fusefs/serving_loop.h"
#include "fusefs/stale_entries.h"
#include "tools/daemon/background.h"
#include "tools/daemon/daemon.h"

namespace packfs {

// All that serves an open store while it is mounted, and the order in which it starts and stops.
class MountService {
 public:
  // What only the worker of a writable mount has.
  struct Worker {
    KeeperLink& keeper;
    const CommandRunner& run_command;
  };

  MountService(const MountOptions& options, Volume& volume, RequestSlots& slots,
               const Worker* worker)
      : options_(options), volume_(volume), slots_(slots), worker_(worker) {}

  // Whoever can see the mount can also reach its metrics and its control socket.
  Status start();
  // Returns once the filesystem is unmounted or `stop_fd` is readable.
  void wait(int stop_fd) const;
  // Unmounts, commits and uploads. It must follow start(), even one that has failed, unless the
  // mount is to wait for another worker.
  Status stop();

 private:
  Status make_filesystem();
  Status listen();
  Status mount();
  void serve_kernel();
  void serve_commands();

  void write_back_mappings();
  void unmount();
  Status close_store();

  const MountOptions& options_;
  Volume& volume_;
  WritableVolume* const writable_ = as_writable(volume_);  // null on a read-only mount
  RequestSlots& slots_;
  const Worker* const worker_;  // likewise

  std::unique_ptr<Filesystem> filesystem_;
  std::optional<StaleEntries> stale_;
  RequestMeter meter_;
  std::shared_ptr<void> metrics_;
  const std::shared_ptr<char> running_ = std::make_shared<char>();
  std::unique_ptr<ControlServer> control_;
  std::unique_ptr<fuse_session, void (*)(fuse_session*)> session_{nullptr, fuse_session_destroy};
  std::optional<CacheRefresher> refresher_;
  std::optional<ServingLoop> loop_;
  std::jthread dropping_stale_;
  std::optional<Background> background_;
};

}  // namespace packfs
