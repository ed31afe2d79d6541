#include "tools/daemon/mount_service.h"

#include <poll.h>

#include <array>
#include <thread>

#include "base/logging.h"
#include "fusefs/attachment.h"
#include "packer/history/when.h"
#include "tools/daemon/metrics.h"

namespace packfs {
namespace {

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

}  // namespace

Status MountService::start() {
  TRY(make_filesystem());
  TRY(listen());
  TRY(mount());
  serve_kernel();
  if (writable_ != nullptr) {
    dropping_stale_ = std::jthread([this] { writable_->bulk_editor().drop_stale(); });
    background_.emplace(*writable_);
    serve_commands();
  }
  return {};
}

void MountService::wait(int stop_fd) const {
  std::array<pollfd, 2> waiting{{{loop_->ended_fd(), POLLIN}, {stop_fd, POLLIN}}};
  TEMP_FAILURE_RETRY(poll(waiting.data(), waiting.size(), -1));
}

Status MountService::stop() {
  if (worker_ != nullptr) worker_->keeper.tell(KeeperMessage::Kind::kStopping);
  if (writable_ != nullptr) writable_->announce_closing();
  // The HTTP server takes up to two seconds to stop, which must hold nothing else up.
  const std::jthread stopping_metrics([this] { metrics_.reset(); });
  control_.reset();
  if (loop_) {
    // Until the loop stops, these may notify the kernel, which waits for requests to be served.
    write_back_mappings();
    background_.reset();
    dropping_stale_ = {};
    filesystem_->stop_notifying();
    loop_.reset();
    refresher_.reset();
    unmount();
  }
  return close_store();
}

Status MountService::make_filesystem() {
  const auto as_of = TRY(commit_to_show(volume_, options_));
  Descriptor listings = worker_ != nullptr ? worker_->keeper.memory("listings") : Descriptor();
  // NOLINTNEXTLINE(modernize-make-unique): clang 14 builds an aggregate only with braces.
  filesystem_.reset(new Filesystem{volume_, Nodes(volume_, as_of), Listings(std::move(listings))});
  if (writable_ != nullptr) {
    filesystem_->keeper = &worker_->keeper;
    filesystem_->syncs_names = options_.syncs_names;
    stale_.emplace(worker_->keeper.memory("stale"));
    writable_->bulk_editor().set_cache(
        {[this](Ino ino, std::string_view name) { stale_->note(ino, name); },
         [this] { stale_->drop(std::bind_front(&Filesystem::notify, filesystem_.get())); }});
    writable_->admission().set_room_maker([this] { return Housekeeper(*writable_).make_room(); });
  } else if (options_.follow_seconds == 0) {
    filesystem_->prefetcher.emplace(*filesystem_);
  } else {
    filesystem_->most_name_seconds = 1;
  }
  return {};
}

Status MountService::listen() {
  if (!options_.metrics_address.empty()) {
    const uint64_t restarts = worker_ != nullptr ? worker_->keeper.earlier_workers() : 0;
    const auto served =
        serve_metrics(options_.metrics_address, {volume_, meter_, options_.mountpoint, restarts});
    // A mount that is in use does not end because another program has taken its port.
    if (served || restarts == 0) metrics_ = TRY(served);
    if (!served) log_error(served.error().message);
  }
  if (worker_ != nullptr) control_ = TRY(ControlServer::listen(options_.store, worker_->keeper));
  return {};
}

Status MountService::mount() {
  std::array<std::string, 3> words{"packfs", "-o", options_.for_libfuse()};
  std::array<char*, 3> argv{words[0].data(), words[1].data(), words[2].data()};
  fuse_args arguments = FUSE_ARGS_INIT(static_cast<int>(argv.size()), argv.data());
  const fuse_lowlevel_ops operations = filesystem_operations();
  session_.reset(fuse_session_new(&arguments, &operations, sizeof operations, filesystem_.get()));
  fuse_opt_free_args(&arguments);
  if (!session_) return fail(EINVAL, "libfuse refuses the options {}", words[2]);
  filesystem_->session = session_.get();
  if (worker_ == nullptr) return attach(session_.get(), options_);
  if (const Descriptor device = worker_->keeper.inherit(kept::kDevice))
    return attach_to(session_.get(), device, options_);
  TRY(attach(session_.get(), options_));
  worker_->keeper.keep(kept::kDevice, fuse_session_fd(session_.get()));
  return {};
}

void MountService::serve_kernel() {
  if (trails_writer(volume_, options_)) {
    refresher_.emplace(*filesystem_, options_.follow_seconds);
    filesystem_->recover = [this](const Error& error) { return refresher_->recover(error); };
  }
  loop_.emplace(session_.get(), slots_, metrics_ ? &meter_ : nullptr);
}

void MountService::serve_commands() {
  control_->start([this] { return volume_.settings().feed_group; },
                  [this](const std::string& request, Caller caller, Console& console) {
                    Daemon daemon{*writable_, options_.mountpoint, worker_->keeper, running_};
                    return worker_->run_command(daemon, request, caller, console);
                  });
}

// After a signal, programs may still have files mapped. Before the kernel drops a changed page, it
// sends it and waits for the answer; syncfs would not wait.
void MountService::write_back_mappings() {
  pollfd unmounted{loop_->ended_fd(), POLLIN};
  if (writable_ == nullptr || poll(&unmounted, 1, 0) > 0) return;
  for (const Ino ino : volume_.live().references().all()) filesystem_->drop_pages(ino, {});
}

void MountService::unmount() {
  if (worker_ != nullptr) worker_->keeper.tell(KeeperMessage::Kind::kLeaving);
  fuse_session_unmount(session_.get());
  session_.reset();
  log_failure(clear_dead_mounts(options_.mountpoint, options_.store,
                                /*keep=*/options_.placeholder ? 1 : 0));
}

Status MountService::close_store() {
  if (writable_ == nullptr) return {};
  Status closed = writable_->close();
  // What could not be committed must at least be safe in the log.
  if (!closed) log_failure(writable_->writer().sync());
  return closed;
}

}  // namespace packfs
