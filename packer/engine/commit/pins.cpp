#include "packer/engine/commit/pins.h"

#include <algorithm>

namespace packfs {

Pins::Pin Pins::pin(container_format::Name name) {
  const std::lock_guard lock(mutex_);
  Candidate& candidate = candidates_[name.id];
  Pin pin = candidate.pin.lock();
  if (!pin) candidate.pin = pin = std::make_shared<const container_format::Name>(name);
  candidate.name = name;
  return pin;
}

void Pins::offer(container_format::Name name) {
  const std::lock_guard lock(mutex_);
  candidates_[name.id].name = name;
  candidates_[name.id].offered = true;
}

void Pins::track(const State::Pointer& state, Keeps keeps) {
  const std::lock_guard lock(mutex_);
  std::erase_if(states_, [](const auto& old) { return old.first.expired(); });
  states_.emplace_back(state, keeps);
}

Result<std::vector<ContainerId>> Pins::collect(ObjectStore& store, const State& current) {
  std::vector<container_format::Name> unpinned;
  std::vector<std::pair<State::Pointer, Keeps>> states;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, candidate] : candidates_) {
      if (candidate.pin.expired()) unpinned.push_back(candidate.name);
    }
    for (const auto& [weak, keeps] : states_) {
      if (auto state = weak.lock()) states.emplace_back(std::move(state), keeps);
    }
  }
  std::vector<ContainerId> deleted;
  for (const container_format::Name& name : unpinned) {
    const std::string key = container_key(name.id);
    if (TRY(current.get(key)).empty()) {
      bool in_use = false;
      for (const auto& [state, keeps] : states) {
        if (!in_use && (keeps == Keeps::kAll || holds_leaves(name.id)))
          in_use = !TRY(state->get(key)).empty();
      }
      if (in_use) continue;
      TRY(store.remove(container_format::object_name(name)));
      deleted.push_back(name.id);
    }
    const std::lock_guard lock(mutex_);
    if (candidates_[name.id].pin.expired()) candidates_.erase(name.id);
  }
  return deleted;
}

bool Pins::has_leftovers() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      candidates_, [](auto& each) { return each.second.offered || each.second.pin.expired(); });
}

}  // namespace packfs
