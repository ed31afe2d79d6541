#include "packer/replication/uploader.h"

#include "base/logging.h"
#include "packer/engine/storage/container_check.h"
#include "packer/replication/mirror.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

// So that an idle writer, too, learns of a take-over.
constexpr auto kConfirmEvery = 60s;

}  // namespace

Status Uploader::confirm() {
  Status confirmed = backend_.remote().confirm(lease_.record);
  if (confirmed.failed_with(kFenced)) fenced_ = true;
  if (confirmed) confirmed_at_ = steady_clock::now();
  return confirmed;
}

Status Uploader::survey(const Timeline& timeline) {
  ObjectStore& remote = backend_.objects().remote();
  const auto last = last_commit_in(remote);
  if (!last.failed_with(kDamaged) && TRY(last) &&
      TRY(lineage_of(**last, timeline)) == Lineage::kOther) {
    fenced_ = true;
    return fail(kFenced, "{} has commits that {} lacks; is that an old copy of a state directory?",
                backend_.remote().url(), backend_.directory().path());
  }
  const RunningJobs jobs = TRY(RunningJobs::in(remote));
  // Servers may let a writer do all but this.
  log_failure(remove_unfinished_objects(remote, jobs));
  log_failure(remote.remove_unfinished(run_format::kFolder, any_upload));
  return backend_.objects().doom_leftovers(jobs);
}

Status Uploader::send_keys() {
  const Safeguards& safeguards = backend_.safeguards();
  if (!safeguards.is_encrypted()) return {};
  KeyFiles files = TRY(read_key_files(*safeguards.places().front().parity));
  if (files == sent_keys_) return {};
  TRY(confirm());
  TRY(send_key_files(safeguards));
  sent_keys_ = std::move(files);
  return {};
}

Status Uploader::send_settings() {
  std::string settings = TRY(backend_.directory().settings_text());
  if (settings != sent_settings_)
    TRY(backend_.remote().write_settings(lease_.record, settings, /*even_if_same=*/false));
  sent_settings_ = std::move(settings);
  return {};
}

Status Uploader::send_commits(const State& state) {
  ObjectStore& remote = backend_.objects().remote();
  std::vector<Container> sent;
  for (const Container& container : TRY(all_objects(state))) {
    const std::string name = container_format::object_name(container);
    if (holds_leaves(container.id) && backend_.objects().was_sent(name)) continue;
    const auto staged = backend_.objects().local().open(name);
    if (staged.failed_with(ENOENT)) continue;
    const Status there = check_container(remote, container, /*data=*/false);
    TRY(there.failed_with(ENOENT) ? remote.copy_in(*TRY(staged), name) : there);
    sent.push_back(container);
  }
  const auto needless = TRY(mirror_timeline(state.timeline(), remote, /*in_use=*/true));
  // Until this, a new writer may not have seen the commit, and what is here may be the only copy.
  TRY(confirm());
  lease_.sent_commit = state.commit();
  backend_.set_sent_commit(state.commit());
  log_failure(lease_.write(backend_.directory()));
  for (const Container& container : sent) TRY(backend_.objects().mark_sent(container));
  const auto earlier = std::exchange(doomed_runs_, {});
  for (const std::string& name : needless) {
    doomed_runs_[name] = earlier.contains(name) ? earlier.at(name) : steady_clock::now();
  }
  return {};
}

Status Uploader::send(std::chrono::seconds grace, bool failed_before) {
  const auto due = [&] { return steady_clock::now() - grace; };
  if (!surveyed_) {
    TRY(confirm());
    TRY(survey(committed_.state()->timeline()));
  }
  // Taken before the state, which therefore has none of them.
  const std::vector<std::string> doomed = backend_.objects().doomed_by(due());
  {
    const State::Pointer state = committed_.state();
    std::vector<run_format::Range> runs;
    for (const Run::Pointer& run : state->timeline().runs()) runs.push_back(run->range());
    const bool behind = runs != sent_runs_;
    if (std::exchange(surveyed_, true) &&
        (behind || failed_before || steady_clock::now() - confirmed_at_ > kConfirmEvery)) {
      TRY(confirm());
    }
    TRY(send_keys());
    // Read after the state and sent before it, they name a format that allows all its commits.
    TRY(send_settings());
    if (behind) TRY(send_commits(*state));
    sent_runs_ = std::move(runs);
  }

  std::vector<std::string> runs_due;
  for (const auto& [name, since] : doomed_runs_) {
    if (since <= due()) runs_due.push_back(name);
  }
  if (!doomed.empty() || !runs_due.empty()) TRY(confirm());
  for (const std::string& name : doomed) TRY(backend_.objects().remove_doomed(name));
  for (const std::string& name : runs_due) {
    TRY(backend_.objects().remote().remove(name));
    doomed_runs_.erase(name);
  }
  return {};
}

Status Uploader::release() {
  WriterLease released = lease_;
  released.held = false;
  TRY(released.write(backend_.directory()));
  lease_ = released;
  // All is safe, but without this only a take-over lets another machine write.
  TRY(backend_.remote().release(lease_.record));
  lease_.released = true;
  return lease_.write(backend_.directory());
}

}  // namespace packfs
