#include "tests/model/model.h"

#include <algorithm>

#include "packer/history/snapshots.h"

namespace packfs::model {

void require_none(const std::string& complaint) {
  if (!complaint.empty()) throw std::runtime_error(complaint);
}

void Model::change(Change change, std::string_view data) {
  store.now = {store.now.seconds + 1, (store.now.nanos + 1001) % 1'000'000'000};
  if (auto* create = std::get_if<change::Create>(&change)) {
    create->ino = must(volume().reader().view().tree().totals()).next_id;
    if (tree_.nodes.contains(create->ino)) require_none("an inode number is used again");
  }
  const std::set<int> refusals = tree_.refusals(change);
  Reference next = tree_;
  if (refusals.empty()) next.apply(change, data, store.now);
  attempted_ = next.without_orphans();

  const auto* write = data.empty() ? nullptr : &std::get<change::Write>(change);
  const auto outcome = [&]() -> Status {
    if (write == nullptr) {
      TRY(volume().writer().apply(change));
    } else if (TRY(volume().writer().write(write->ino, write->extent.offset, data)) !=
               data.size()) {
      return fail(EIO, "a short write");
    }
    return {};
  }();
  if (!refusals.contains(error_code(outcome))) {
    must(outcome);
    if (!refusals.empty()) require_none(fmt::format("expected errno {}", *refusals.begin()));
  }
  advance(next.without_orphans(held_));
}

void Model::hold(Ino ino) {
  if (held_.insert(ino).second) volume().reader().view().hold(ino);
}

void Model::release(Ino ino) {
  held_.erase(ino);
  volume().writer().release(ino, 1);
  volume().writer().reclaim_released();
  advance(tree_.without_orphans(held_));
}

void Model::advance(Reference next) {
  tree_ = std::move(next);
  attempted_.reset();
  passed_[store.state()->head().log_position + volume().live().unsealed().bytes] =
      tree_.without_orphans();
  note_commits();
}

void Model::durably(const Status& outcome) {
  must(outcome);
  note_commits();
  passed_.erase(passed_.begin(), std::prev(passed_.end()));
}

// Between two calls there is at most one seal, and no other commit changes what the tree shows.
void Model::note_commits() {
  const State::Pointer state = store.state();
  if (state->commit() >= commits_.size() && !store.leaves().empty()) {
    met_leaves_ = true;
    if (store.stored_format() == 1) require_none("a store of format 1 has leaves");
  }
  const auto sealed = passed_.upper_bound(state->head().log_position);
  for (CommitNumber number = commits_.size(); number <= state->commit(); ++number) {
    const auto commit = must(find_record<Commit>(*state, commit_key(number)));
    const bool seals = number == 0 || !commit || commit->kind == CommitKind::kSeal;
    if (seals && sealed == passed_.begin()) require_none("a seal left out what was synced");
    commits_[number] = seals ? std::prev(sealed)->second : commits_.at(number - 1);
  }
}

void Model::commit_changes(const Paths& expected, const std::function<Status()>& work) {
  durably(volume().committer().seal());
  must(work());
  Reference found = observe(volume(), [&] { return volume().reader().view(); });
  if (paths_of(found) != expected) require_none("the commit left another tree than expected");
  commits_[store.state()->commit()] = found.without_orphans();
  passed_.clear();
  passed_[store.state()->head().log_position] = found.without_orphans();
  advance(std::move(found));
}

std::set<CommitNumber> Model::retained() const {
  const State::Pointer state = store.state();
  std::set<CommitNumber> numbers;
  for (CommitNumber number = state->head().oldest_state; number <= state->commit(); ++number) {
    numbers.insert(number);
  }
  for (const Snapshot& snapshot : must(list_snapshots(*state))) numbers.insert(snapshot.commit);
  return numbers;
}

void Model::kill() { store.kill(); }

void Model::power_cut(uint64_t seed) {
  store.power_cut(seed);
  power_was_cut_ = true;
}

void Model::recover() {
  must(store.open());
  Reference found = observe(volume(), [&] { return volume().reader().view(); });
  if (store.disk->crashed()) require_none("the disk crashed");
  if (passed_.empty()) {
    if (found.nodes.size() != 1) require_none("a new store is not empty");
    passed_[0] = found;
  }
  const bool passed = std::ranges::any_of(passed_, [&](auto& old) { return old.second == found; });
  if (found != attempted_ && !(power_was_cut_ && passed)) {
    require_none(difference(passed_.rbegin()->second, found));
  }
  if (store.state()->commit() + 1 < commits_.size()) require_none("a commit is lost");
  note_commits();
  // What recovery shows must not be taken back by a later power cut.
  passed_.clear();
  held_.clear();
  power_was_cut_ = false;
  advance(std::move(found));
}

void Model::compare() const {
  require_none(difference(tree_, observe(volume(), [&] { return volume().reader().view(); })));
}

void Model::compare_commit(CommitNumber number) const {
  const Reference found =
      observe(volume(), [&] { return must(volume().reader().view_at(number)); });
  require_none(difference(commits_.at(number), found.without_orphans()));
}

}  // namespace packfs::model
