#pragma once

#include <deque>
#include <functional>
#include <random>

#include "packer/transfer/analyze.h"

namespace packfs {

// Picks stretches of 512 KiB evenly from the tar stream that an import would write, and estimates
// from them how large its containers would be.
class Sample {
 public:
  // Starts to read a range of one file, and returns what waits for the bytes.
  using Reading = std::function<Result<std::string>()>;
  using Reader = std::function<Reading(uint64_t offset, size_t count)>;

  explicit Sample(size_t stretches) : most_stretches_(stretches) {}

  // A file of which only what is picked is read, at the end.
  void add(const Item& item, uint64_t size, const Reader& reader);
  // The current item of a source that cannot go back. Reads it, and returns its size.
  Result<uint64_t> add(const Item& item, Source& source, const Progress& progress);

  Status estimate(const Progress& progress, Analysis& analysis) const;

 private:
  struct Member {
    TarHeader header;
    uint64_t from, until;  // in its header and bytes
    Reader reader;
  };
  // It has one or the other.
  struct Stretch {
    std::vector<Member> members;
    std::string bytes;
  };

  // Moves on in the stream, and says which ranges of that length are picked, and for what.
  void advance(uint64_t length, const std::function<void(Stretch&, uint64_t, uint64_t)>& pick);
  void choose();
  static Result<std::string> read(const Stretch& stretch);

  const size_t most_stretches_;
  std::deque<Stretch> stretches_;
  Stretch* filling_ = nullptr;
  uint64_t stream_bytes_ = 0;
  std::mt19937_64 random_;
};

}  // namespace packfs
