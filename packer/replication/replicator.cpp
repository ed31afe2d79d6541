#include "packer/replication/replicator.h"

#include "base/exceptions.h"
#include "base/logging.h"
#include "packer/engine/writable_volume.h"

namespace packfs {

Replicator::~Replicator() {
  stop_.request_stop();
  wake();
}

void Replicator::start(WritableVolume& volume) {
  volume_ = &volume;
  uploader_.emplace(backend_, volume.committed());
  thread_ = std::jthread([this] { work(); });
}

void Replicator::wake() {
  const std::lock_guard lock(mutex_);
  wanted_ = true;
  changed_.notify_all();
}

std::optional<Error> Replicator::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Status Replicator::check_still_writer() const {
  if (uploader_ && uploader_->is_fenced())
    return fail(kFenced, "{} has another writer", backend_.url());
  return {};
}

void Replicator::work() {
  constexpr std::chrono::seconds kPause(2);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_for(lock, kPause, [&] { return wanted_; });
    if (stop_.stop_requested()) return;
    wanted_ = false;
    ++tries_begun_;
    if (uploader_->may_send()) {
      const bool closing = closing_;
      const bool failed_before = failure_.has_value();
      lock.unlock();
      const std::chrono::seconds grace(
          closing || purging_ ? 0 : volume_->live_settings().get(&Settings::grace_seconds));
      Status sent = catching([&] { return uploader_->send(grace, failed_before); });
      if (sent && closing) sent = uploader_->release();
      lock.lock();
      if (!sent && !sent.failed_with(ECANCELED) &&
          (!failure_ || failure_->code != sent.error().code)) {
        log_error("uploading fails: " + sent.error().message);
      }
      if (sent && failure_) log_info("uploading has caught up");
      failure_ = sent ? std::nullopt : std::optional(sent.error());
    }
    ++tries_ended_;
    changed_.notify_all();
  }
}

Failure Replicator::with_what_is_pending(const Error& error) const {
  const auto pending = volume_->upload_lag();
  if (error.code == ECANCELED || !pending) return fail(error);
  if (pending->bytes == 0 && pending->commits == 0)
    return fail(error.code, "{}; no data is pending", error.message);
  return fail(error.code, "{}; {} commits ({}) are pending, safe in {} only", error.message,
              pending->commits, format_size(pending->bytes), backend_.directory().path());
}

Status Replicator::flush(const Progress& progress) {
  wake();
  std::unique_lock lock(mutex_);
  const uint64_t wanted = tries_begun_ + (wanted_ ? 1 : 0);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(100),
                            [&] { return tries_ended_ >= wanted; })) {
    lock.unlock();
    TRY(progress("uploading", 0, 0));
    lock.lock();
  }
  const std::optional<Error> failure = failure_;
  lock.unlock();
  return failure ? with_what_is_pending(*failure) : Status();
}

Status Replicator::purge(const Progress& progress) {
  purging_ = true;
  Status flushed = flush(progress);
  purging_ = false;
  return flushed;
}

Status Replicator::wait_if_far_behind(const Progress& progress) {
  constexpr uint64_t kMostPendingBlocks = 4;
  const uint64_t most =
      volume_->live().unsealed().bytes + kMostPendingBlocks * volume_->settings().block_bytes;
  return TRY(volume_->upload_lag()).bytes > most ? flush(progress) : Status();
}

Status Replicator::release() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  return flush(no_progress);
}

}  // namespace packfs
