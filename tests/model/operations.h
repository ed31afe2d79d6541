#pragma once

#include <ostream>

#include "tests/model/model.h"

namespace packfs::model {

// Makes an operation's choices from a seed, so that any step fits any tree and lists can shrink.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint64_t below(uint64_t bound) { return random_() % bound; }
  bool one_in(uint64_t count) { return below(count) == 0; }
  template <class Range>
  auto among(const Range& range) {
    return *std::next(std::begin(range), static_cast<ptrdiff_t>(below(std::size(range))));
  }

 private:
  std::mt19937_64 random_;
};

// Of about that size. Half of all come from a few, so that there are copies.
std::string some_bytes(Dice& dice, uint64_t size);

// To add one, write its function and list it in operations.cpp.
struct Operation {
  enum class Kind : uint8_t { kChange, kUpkeep, kCommit, kRestart };

  std::string_view name;
  Kind kind;
  unsigned weight;
  void (*run)(Model&, Dice&);
};

struct Step {
  const Operation* operation = nullptr;
  uint64_t seed = 0;

  void run(Model& model) const;
};
std::ostream& operator<<(std::ostream& out, const Step& step);

// Of any operation by weight, or of one kind only.
Step random_step(uint64_t seed, std::optional<Operation::Kind> kind = {});
Step named_step(std::string_view name, uint64_t seed);

}  // namespace packfs::model
