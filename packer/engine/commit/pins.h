#pragma once

#include <map>
#include <mutex>

#include "packer/engine/commit/state.h"
#include "packer/format/container_format.h"

namespace packfs {

// The one table that guards the deletion of containers and leaf objects. One is deleted only once
// it has been offered, and while no State in memory has it and no work in progress pins it.
// Thread-safe.
class Pins {
 public:
  // Keeps a container that is being written or committed, and offers it when the last copy goes:
  // if no commit took it, it is garbage. One that is committed can be pinned while a State has it.
  using Pin = std::shared_ptr<const container_format::Name>;

  Pin pin(container_format::Name name);
  enum class Keeps : uint8_t { kAll, kLeaves };
  void track(const State::Pointer& state, Keeps keeps);
  void offer(container_format::Name name);

  // Deletes what can go and returns the ids. No commit may be under way or of uncertain outcome.
  Result<std::vector<ContainerId>> collect(ObjectStore& store, const State& current);
  // Whether an object that was offered has yet to be deleted.
  bool has_leftovers();

 private:
  struct Candidate {
    container_format::Name name;
    std::weak_ptr<const container_format::Name> pin;
    bool offered = false;
  };

  std::mutex mutex_;
  std::map<ContainerId, Candidate> candidates_;
  std::vector<std::pair<std::weak_ptr<const State>, Keeps>> states_;
};

}  // namespace packfs
