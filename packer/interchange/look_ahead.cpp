#include "packer/interchange/look_ahead.h"

#include <algorithm>
#include <system_error>

#include "base/descriptor_limit.h"

namespace packfs {
namespace {

constexpr size_t kJobsOnSlowSource = 48;
constexpr size_t kStepsAheadForJob = 8;
// The walker lists the rest of a larger directory.
constexpr size_t kMostNamesAhead = 2000;

// Memory and descriptors share one budget, in bytes. A file is either held open or held in memory.
constexpr uint64_t kDescriptorWeight = SourceFile::kSmallBytes;
constexpr uint64_t kNameWeight = 128;
constexpr uint64_t kMostDescriptorsAhead = 1024;

uint64_t weight_of(const WalkStep& prepared, const WalkSteps& following) {
  uint64_t weight = 0;
  if (prepared.entered) weight = kDescriptorWeight + prepared.entered->names.size() * kNameWeight;
  for (const WalkStep& step : following) weight += step.names.size() * kNameWeight;
  for (const SourceFile& file : prepared.examined) {
    weight += file.bytes_held() + (file.is_open() ? kDescriptorWeight : 0);
  }
  return weight;
}

// Raises the limit, so that a deep tree still has the descriptors that it would have had.
uint64_t descriptors_to_spare() {
  return std::clamp<uint64_t>(raise_descriptor_limit() / 4, 1, kMostDescriptorsAhead);
}

}  // namespace

LookAhead::~LookAhead() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_came_.notify_all();
  threads_.clear();
}

size_t LookAhead::jobs() const {
  return options_.jobs == kAutomaticJobs ? kJobsOnSlowSource : options_.jobs;
}

SourceFile::Depth LookAhead::depth() const {
  using enum SourceFile::Depth;
  if (options_.names_only) return kNames;
  return options_.opens_late && !wants_bytes_ ? kAttributes : kOpen;
}

bool LookAhead::helps() const {
  return options_.jobs == kAutomaticJobs ? pace_.is_slow() : options_.jobs > 1;
}

std::optional<WalkStep> LookAhead::take() {
  std::unique_lock lock(mutex_);
  if (slots_.empty()) return std::nullopt;
  Slot& first = slots_.front();
  first_prepared_.wait(lock, [&] { return first.state != Slot::kPreparing; });
  set_weight(first, 0);
  WalkStep step = std::move(first.step);
  slots_.pop_front();
  call_for_help();
  return step;
}

void LookAhead::put_first(WalkSteps steps) {
  const std::lock_guard lock(mutex_);
  insert(slots_.begin(), std::move(steps));
}

void LookAhead::insert(Slots::iterator before, WalkSteps steps) {
  for (; !steps.empty(); steps.pop_front()) slots_.insert(before, {std::move(steps.front())});
}

void LookAhead::set_weight(Slot& slot, uint64_t weight) {
  weight_ += weight - std::exchange(slot.weight, weight);
}

// A listing puts new steps before those that were prepared already. So that the budget is not
// spent by then, the steps before the one chosen count twice: each run takes half of what is left.
LookAhead::Slots::iterator LookAhead::next_to_prepare() {
  uint64_t counted = weight_;
  size_t steps_left = helps() ? kStepsAheadForJob * jobs() : 0;
  for (auto slot = slots_.begin(); slot != slots_.end() && steps_left > 0; ++slot) {
    if (slot->step.names.empty()) continue;
    if (counted >= most_weight_) break;
    if (slot->state == Slot::kWaiting) return slot;
    counted += slot->weight;
    --steps_left;
  }
  return slots_.end();
}

// Wakes one thread, which will wake the next.
void LookAhead::call_for_help() {
  if (most_weight_ == 0 && helps()) start_threads();
  if (idle_threads_ > 0 && next_to_prepare() != slots_.end()) work_came_.notify_one();
}

void LookAhead::start_threads() {
  most_weight_ = descriptors_to_spare() * kDescriptorWeight;
  try {
    while (threads_.size() + 1 < jobs()) threads_.emplace_back([this] { help(); });
  } catch (const std::system_error&) {
    // Under a limit on threads, the walk goes on with those that it has.
  }
}

void LookAhead::help() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto slot = next_to_prepare();
    if (slot == slots_.end()) {
      ++idle_threads_;
      work_came_.wait(lock);
      --idle_threads_;
      continue;
    }
    WalkStep& step = slot->step;
    slot->state = Slot::kPreparing;
    set_weight(*slot, step.names.size() * kDescriptorWeight);
    call_for_help();

    lock.unlock();
    WalkSteps following;
    if (step.kind == WalkStep::kEnter) following = prepare_directory(step);
    if (step.kind == WalkStep::kFiles) prepare_files(step);
    const uint64_t weight = weight_of(step, following);
    lock.lock();

    slot->state = Slot::kPrepared;
    set_weight(*slot, weight);
    insert(std::next(slot), std::move(following));
    if (slot == slots_.begin()) first_prepared_.notify_one();
  }
}

void LookAhead::prepare_files(WalkStep& step) {
  step.examined.reserve(step.names.size());
  for (const ListedName& name : step.names) {
    if (stopping_) return;
    auto file = pace_.timed([&]() -> Result<SourceFile> {
      auto found = TRY(SourceFile::examine(step.directory->descriptor(), name, depth()));
      if (found.is_open() && wants_bytes_ && !options_.removes) TRY(found.read_ahead());
      return found;
    });
    if (!file) return;
    step.examined.push_back(std::move(*file));
  }
}

WalkSteps LookAhead::prepare_directory(WalkStep& step) {
  auto found = pace_.timed(
      [&] { return SourceFile::examine(step.directory->descriptor(), step.names[0], depth()); });
  if (!found) return {};
  auto following = enter_directory(step, *found, options_);
  if (!following || !step.entered || !list_names(*step.entered, kMostNamesAhead)) {
    step.entered = nullptr;
    return {};
  }
  if (step.entered->listed) {
    following->pop_front();  // the kList
    following->splice(following->begin(), steps_for_names(step.entered, options_));
  }
  step.examined.push_back(std::move(*found));
  return std::move(*following);
}

}  // namespace packfs
