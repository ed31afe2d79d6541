#pragma once

#include <array>
#include <unordered_map>

#include "packer/engine/commit/committed_state.h"
#include "packer/engine/commit/content_reader.h"

namespace packfs {

enum class Dedupe : uint8_t {
  kOff,
  kWithinOwn,  // the containers that this packer writes, as a repack retires others
  kWithStore,
};

// A container in whose bytes copies are about to lie. It is kept until they are committed, and
// comes back into the store with them if it has been retired meanwhile.
struct Lender {
  Container record;  // with nothing live
  Pins::Pin pin;
  std::string erasure;  // the store's record of that, from before the container was found
  uint64_t copy_weight = 0;
  ContentId first_copy = UINT64_MAX;
  ContentId last_copy = 0;

  void add_copy(ContentId id, uint64_t weight) {
    copy_weight += weight;
    first_copy = std::min(first_copy, id);
    last_copy = std::max(last_copy, id);
  }
};

// Finds a member that has the same bytes as a new one. It knows those that its packer has written
// lately by their SHA-256, and compares the bytes of any other. Not thread-safe.
class Deduplicator {
 public:
  // A larger member would have to be read twice.
  static constexpr uint64_t kMostBytes = 32 * kMiB;

  struct Original {
    ContainerId container = 0;
    uint64_t offset = 0;
  };

  Deduplicator(CommittedState& committed, Dedupe reach);

  static bool takes(uint64_t bytes) {
    return bytes >= ContentIndex::kLeastBytes && bytes <= kMostBytes;
  }

  // Whatever goes wrong, it finds none. Unless the original is in the container `under_way`, the
  // one that has it is among `lenders` afterwards.
  std::optional<Original> find(std::string_view bytes, const std::string& digest,
                               ContainerId under_way, std::map<ContainerId, Lender>& lenders);

  // These tell it what the packer writes.
  void remember(const std::string& digest, Original original);
  void remember(const Container& ended, Pins::Pin pin);

 private:
  using Digest = std::array<uint64_t, 4>;
  struct FirstWord {
    size_t operator()(const Digest& digest) const { return digest[0]; }
  };
  using Originals = std::unordered_map<Digest, Original, FirstWord>;

  static Digest key_of(const std::string& digest);
  Status follow(const State::Pointer& state);
  std::optional<Original> find_committed(const State& state, std::string_view bytes);
  Result<bool> is_member_with(const State& state, const Content& first, std::string_view bytes);
  Result<Lender> lender(const State& state, ContainerId id);

  CommittedState& committed_;
  Dedupe reach_;
  ContentReader reader_;
  std::weak_ptr<const State> followed_;
  std::string erasure_;
  bool is_erasing_ = false;  // then a new copy could keep a container that has to go
  std::map<ContainerId, Lender> own_;
  Originals newer_, older_;
};

}  // namespace packfs
