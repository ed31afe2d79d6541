#include "packer/replication/uploader.h"

#include "base/logging.h"
#include "packer/replication/mirror.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kPause = 2s;
// So that an idle writer, too, learns of a take-over.
constexpr auto kConfirmEvery = 60s;

}  // namespace

Uploader::Uploader(Parts parts, WriterLease lease)
    : parts_(std::move(parts)),
      lease_(std::move(lease)),
      sent_commit_(lease_.sent_commit),
      thread_([this] { work(); }) {}

Uploader::~Uploader() {
  parts_.stop.request_stop();
  wake();
  thread_.join();
}

void Uploader::wake() {
  const std::lock_guard lock(mutex_);
  wanted_ = true;
  changed_.notify_all();
}

CommitNumber Uploader::sent_commit() const {
  const std::lock_guard lock(mutex_);
  return sent_commit_;
}

std::optional<Error> Uploader::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Status Uploader::flush(const std::function<Status()>& still_wanted) {
  wake();
  std::unique_lock lock(mutex_);
  const uint64_t wanted = tries_begun_ + (wanted_ ? 1 : 0);
  while (!changed_.wait_for(lock, 100ms, [&] { return tries_ended_ >= wanted; })) {
    lock.unlock();
    TRY(still_wanted());
    lock.lock();
  }
  return failure_ ? fail(*failure_) : Status();
}

Status Uploader::release() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  return flush([] { return Status(); });
}

void Uploader::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_for(lock, kPause, [&] { return wanted_; });
    if (parts_.stop.stop_requested()) return;
    wanted_ = false;
    ++tries_begun_;
    if (!fenced_ && lease_.held) {
      const bool closing = closing_;
      lock.unlock();
      const Status sent = send(closing);
      lock.lock();
      if (!sent && !sent.failed_with(ECANCELED) &&
          (!failure_ || failure_->code != sent.error().code)) {
        log_error("uploading fails: " + sent.error().message);
      }
      if (sent && failure_) log_info("uploading has caught up");
      failure_ = sent ? std::nullopt : std::optional(sent.error());
      sent_commit_ = lease_.sent_commit;
    }
    ++tries_ended_;
    changed_.notify_all();
  }
}

Status Uploader::confirm() {
  Status confirmed = parts_.site.confirm(lease_.record);
  if (confirmed.failed_with(kFenced)) fenced_ = true;
  if (confirmed) confirmed_at_ = steady_clock::now();
  return confirmed;
}

Status Uploader::survey(const Timeline& timeline) {
  ObjectStore& site = parts_.store.site();
  const auto last = last_commit_in(site);
  if (!last.failed_with(kDamaged) && TRY(last) &&
      TRY(lineage_of(**last, timeline)) == Lineage::kOther) {
    fenced_ = true;
    return fail(kFenced, "{} has commits that {} lacks; is that an old copy of a state directory?",
                parts_.site.url(), parts_.directory.path());
  }
  // Servers may let a writer do all but this.
  for (const std::string& folder : {container_format::kFolder, run_format::kFolder}) {
    log_failure(site.remove_unfinished(folder));
  }
  return parts_.store.doom_leftovers();
}

Status Uploader::send_commits(const State& state) {
  ObjectStore& site = parts_.store.site();
  std::vector<Container> sent;
  for (const Container& container : TRY(all_records<Container>(state, keys::kContainers))) {
    const std::string name = container_format::object_name(container);
    const auto staged = parts_.store.local().open(name);
    if (staged.failed_with(ENOENT)) continue;
    const Status there = check_container(site, container, /*data=*/false);
    TRY(there.failed_with(ENOENT) ? copy_object(*TRY(staged), site, name) : there);
    sent.push_back(container);
  }
  const auto needless = TRY(mirror_timeline(state.timeline(), site, /*in_use=*/true));
  // Until this, a new writer may not have seen the commit, and what is here may be the only copy.
  TRY(confirm());
  lease_.sent_commit = state.commit();
  log_failure(lease_.write(parts_.directory));
  for (const Container& container : sent) TRY(parts_.store.mark_sent(container));
  const auto earlier = std::exchange(doomed_runs_, {});
  for (const std::string& name : needless) {
    doomed_runs_[name] = earlier.contains(name) ? earlier.at(name) : steady_clock::now();
  }
  return {};
}

Status Uploader::send(bool closing) {
  const auto due = [&] {
    return steady_clock::now() - std::chrono::seconds(closing ? 0 : parts_.grace_seconds());
  };
  if (!surveyed_) {
    TRY(confirm());
    TRY(survey(parts_.catalog.state()->timeline()));
  }
  // Taken before the state, which therefore has none of them.
  const std::vector<std::string> doomed = parts_.store.doomed_by(due());
  {
    const State::Pointer state = parts_.catalog.state();
    std::vector<run_format::Range> runs;
    for (const Run::Pointer& run : state->timeline().runs()) runs.push_back(run->range());
    const bool behind = runs != sent_runs_;
    if (std::exchange(surveyed_, true) &&
        (behind || failure() || steady_clock::now() - confirmed_at_ > kConfirmEvery)) {
      TRY(confirm());
    }
    if (behind) TRY(send_commits(*state));
    sent_runs_ = std::move(runs);
  }
  const std::string settings =
      TRY(parts_.directory.disk().read_file(parts_.directory.settings_path()));
  if (settings != sent_settings_)
    TRY(parts_.site.write_settings(lease_.record, settings, /*even_if_same=*/false));
  sent_settings_ = settings;

  std::vector<std::string> runs_due;
  for (const auto& [name, since] : doomed_runs_) {
    if (since <= due()) runs_due.push_back(name);
  }
  if (!doomed.empty() || !runs_due.empty()) TRY(confirm());
  for (const std::string& name : doomed) TRY(parts_.store.remove_doomed(name));
  for (const std::string& name : runs_due) {
    TRY(parts_.store.site().remove(name));
    doomed_runs_.erase(name);
  }
  if (!closing) return {};

  WriterLease released = lease_;
  released.held = false;
  TRY(released.write(parts_.directory));
  lease_ = released;
  // All is safe, but without this only a take-over lets another machine write.
  TRY(parts_.site.release(lease_.record));
  lease_.released = true;
  return lease_.write(parts_.directory);
}

}  // namespace packfs
