#include "packer/engine/commit/committed_state.h"

#include <algorithm>
#include <set>

#include "base/exceptions.h"
#include "base/logging.h"
#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/storage/object_listing.h"

namespace packfs {
namespace {

constexpr std::string_view kBuilding = "rebuilding the index";

}  // namespace

CommittedState::CommittedState(StoreDirectory directory, ObjectStore& store, uint64_t cache_bytes,
                               StoreKey::Pointer key)
    : directory_(std::move(directory)),
      store_(store),
      cache_bytes_(cache_bytes),
      key_(std::move(key)),
      run_cache_(std::make_shared<RunCache>(
          cache_bytes, std::make_shared<DamageNotes>(directory_.disk(), directory_.path()))),
      leaf_reader_(std::make_shared<LeafReader>(
          store, damage(), cache_bytes, [this](ContainerId id) { return is_in_newest(id); })),
      index_failed_(std::make_shared<std::atomic<bool>>()) {}

Result<std::unique_ptr<CommittedState>> CommittedState::open(const StoreDirectory& directory,
                                                             ObjectStore& store, uint64_t store_id,
                                                             uint64_t cache_bytes,
                                                             StoreKey::Pointer key) {
  std::unique_ptr<CommittedState> committed(
      new CommittedState(directory, store, cache_bytes, std::move(key)));
  Timeline timeline = TRY(Timeline::open(store, store_id, committed->run_cache_));
  const Head head = TRY(load_head(timeline));
  committed->next_content_ = head.next_content;
  committed->next_container_ = head.next_container;
  committed->install(head, std::move(timeline));
  return committed;
}

State::Pointer CommittedState::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

State::Pointer CommittedState::state_without_contents() {
  const State::Pointer whole = state();
  auto lighter = std::make_shared<const State>(whole->head(), whole->timeline(), leaf_reader_);
  pins_.track(lighter, Pins::Keeps::kLeaves);
  return lighter;
}

Result<bool> CommittedState::is_in_newest(ContainerId id) const {
  const State::Pointer newest = TRY(despite_merging(store_, [&] { return read_newest(); }));
  return !TRY(newest->get(container_key(id))).empty();
}

bool CommittedState::index_is_sound() const {
  return state()->index() != nullptr && !*index_failed_;
}

Result<State::Pointer> CommittedState::read_newest() const {
  Timeline timeline = TRY(Timeline::open(store_, state()->head().store_id, run_cache_));
  const Head head = TRY(load_head(timeline));
  return std::make_shared<const State>(head, std::move(timeline), leaf_reader_);
}

void CommittedState::install(const Head& head, Timeline timeline) {
  auto state = std::make_shared<const State>(head, std::move(timeline), leaf_reader_,
                                             index_ ? index_->snapshot() : nullptr, index_failed_);
  pins_.track(state, Pins::Keeps::kAll);
  const std::lock_guard lock(mutex_);
  state_.swap(state);
}

Result<bool> CommittedState::catch_up(Index& index, const Progress& progress) const {
  const State::Pointer current = state();
  const auto head = load_head(*index.snapshot());
  if (!head || head->store_id != current->head().store_id) return false;
  const CommitNumber number = head->commit.number;
  if (number > current->commit()) {
    return fail(kDamaged, "the timeline ends at commit {}, but the index has seen commit {}",
                current->commit(), number);
  }
  const auto known = TRY(find_record<Commit>(current->timeline(), commit_key(number)));
  if (!known || known->hash != head->commit.hash) return false;

  const Timeline::Runs missed = current->timeline().runs_after(number);
  if (missed.empty()) return true;
  // A checkpoint does not tell what was deleted.
  if (missed.front()->range().is_checkpoint()) return false;
  const Status applied = index.apply_many(*with_progress(merge_runs(missed), kBuilding, progress));
  if (applied.failed_with(ECANCELED)) return fail(applied.error());
  return applied.has_value();
}

Status CommittedState::adopt_index(const std::shared_ptr<Index>& index) {
  *index_failed_ = !TRY(catch_up(*index));
  if (*index_failed_) return {};
  last_index_ = index_ = index;
  install(state()->head(), state()->timeline());
  return {};
}

Result<std::shared_ptr<Index>> CommittedState::open_level_db() const {
  return Index::open(directory_.disk(), directory_.index_path(), cache_bytes_,
                     cipher_for(key_, "index"));
}

Status CommittedState::open_index() {
  // Then building one says why not.
  if (!directory_.claim_index()) {
    *index_failed_ = true;
    return {};
  }
  const auto index = open_level_db();
  if (index) return adopt_index(*index);
  log_warning(index.error().message);
  // No room to open it is no reason to throw it away.
  *index_failed_ = index.failed_with(kDamaged);
  return {};
}

Result<bool> CommittedState::needs_new_index() {
  if (index_ && *index_failed_) {
    index_.reset();
    install(state()->head(), state()->timeline());
  }
  if (!last_index_.expired()) return false;
  if (!*index_failed_) TRY(open_index());
  return index_failed_->load();
}

Result<std::shared_ptr<Index>> CommittedState::build_index(const Progress& progress) const {
  const Timeline timeline = state()->timeline();
  TRY(directory_.claim_index());
  if (timeline.runs().back()->range().last > 0) log_info("rebuilding the index from the timeline");
  // Where the timeline is damaged too, the old index may be all there is to repair it from.
  TRY(timeline.read_all(progress));
  TRY(directory_.clear_index());
  auto index = TRY(open_level_db());
  TRY(index->apply_many(*with_progress(timeline.seek({}, {}), kBuilding, progress)));
  TRY(catch_up(*index, progress));
  return index;
}

Status CommittedState::find_leftovers() {
  const State::Pointer current = state();
  const RunningJobs jobs = TRY(RunningJobs::in(store_));
  TRY(remove_unfinished_objects(store_, jobs));
  log_failure(current->timeline().remove_covered(store_));

  std::set<ContainerId> missing;
  for (const Container& container : TRY(all_objects(*current))) {
    missing.insert(container.id);
  }
  std::vector<container_format::Name> leftovers;
  for (const auto& [name, bytes] : TRY(list_objects(store_))) {
    next_container_ = std::max(next_container_.load(), counter_after(name.id));
    if (missing.erase(name.id) == 0 && !jobs.own(name.id)) leftovers.push_back(name);
  }
  if (!missing.empty()) {
    // A repack's commit may have been lost, and then a seeming leftover holds the only copy.
    log_error(fmt::format("{} containers or leaf objects are missing; run 'packfs check'",
                          missing.size()));
    return {};
  }
  for (const container_format::Name& name : leftovers) {
    if (name.generation <= current->commit() + 1) pins_.offer(name);
  }
  return {};
}

Status CommittedState::withdraw_uncertain() {
  if (!uncertain_) return {};
  TRY(store_.remove(run_format::object_names({*uncertain_, *uncertain_}).front()));
  uncertain_.reset();
  return {};
}

void CommittedState::add_head(CommitBuilder& commit) const {
  Head& head = commit.head();
  head.next_content = next_content_;
  head.next_container = next_container_;
  commit.overlay().put(std::string(keys::kHead), encode(head));
}

Status CommittedState::publish(CommitBuilder& commit) {
  add_head(commit);
  const auto edits = [&] { return commit.overlay().seek_edits({}, {}); };
  return publish(commit.head(), edits, &Index::apply, commit.retired());
}

Status CommittedState::publish(const Head& head, const Timeline::Runs& edits,
                               std::span<const Container> retired) {
  const auto merged = [&] { return merge_runs(edits); };
  return publish(head, merged, &Index::apply_many, retired);
}

Status CommittedState::publish(const Head& head, const Edits& edits,
                               Status (Index::*apply)(Cursor&),
                               std::span<const Container> retired) {
  TRY(withdraw_uncertain());
  const State::Pointer base = state();
  const CommitNumber number = head.commit.number;
  const auto run = catching([&] {
    return Run::write(store_,
                      {head.store_id, {number, number}, base->head().commit.hash, head.commit.hash},
                      *edits(), run_cache_);
  });
  if (!run) {
    if (!run.failed_with(EEXIST)) uncertain_ = number;
    log_failure(withdraw_uncertain());
    return fail(run.error());
  }
  if (index_) {
    const Status applied = catching([&] { return std::invoke(apply, *index_, *edits()); });
    if (!applied) {
      log_error(applied.error().message + "; reading the timeline until the index is back");
      index_.reset();
    }
  }
  without_stopping([&] { install(head, base->timeline().with(*run)); });
  for (const Container& container : retired) pins_.offer({container.generation, container.id});
  return {};
}

void CommittedState::adopt(const Run::Pointer& run) {
  install(state()->head(), state()->timeline().with(run));
}

Result<std::vector<ContainerId>> CommittedState::collect() {
  TRY(withdraw_uncertain());
  auto deleted = TRY(pins_.collect(store_, *state()));
  for (const ContainerId id : deleted) leaf_reader_->forget(id);
  return deleted;
}

}  // namespace packfs
