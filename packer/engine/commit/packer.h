#pragma once

#include "packer/engine/commit/committed_state.h"
#include "packer/engine/commit/partitions.h"
#include "packer/engine/storage/container_writer.h"

namespace packfs {

struct PackedContent {
  ContentId id = 0;
  Content content;
};

// A container that is durable and verified, but in no commit yet.
struct PackedContainer {
  Container record;
  std::vector<PackedContent> contents;
  Pins::Pin pin;
};

struct PackOptions {
  CommitNumber generation = 0;
  Compression compression;
  bool archive = false;
  uint64_t block_bytes = 0;
  int64_t newest_seconds = 0;
};

Compression compression_for(const Settings& settings, bool archive);
// The size of the parts of a large file.
inline uint64_t part_bytes_for(const Settings& settings) {
  return std::min(kMaxContentBytes, settings.block_bytes / 4);
}

// A new file up to this size is worth a member under its own name.
inline uint64_t largest_new_member(const Settings& settings) {
  return std::min(32 * kMiB, settings.block_bytes / 4);
}

// Puts members into containers: the one way in for sealing, repacking and import. After a failure,
// destroy it; what it wrote is deleted unless a commit took it. Not thread-safe.
class Packer {
 public:
  Packer(CommittedState& committed, const PackOptions& options, const Partitions& partitions)
      : committed_(committed), options_(options), partitions_(partitions) {}

  // For the containers that begin from now on.
  void redate(const PackOptions& options) { options_ = options; }
  // Ends the container if a member of this size from `directory` belongs in another.
  Status make_room(std::string_view directory, uint64_t member_bytes);
  // Begins a member that stands for `inode` at `path`; `size` bytes of contents must follow.
  Status begin_file(const std::string& path, const Inode& inode, uint64_t size);
  Status add_content(ContentId id, std::string_view bytes, Ino owner, uint64_t file_offset);
  // A member of its own for a content that is not a whole file.
  Status add_part(const container_format::Part& part, const Inode& inode, std::string_view bytes);
  Status add_hard_link(const std::string& path, const Inode& inode, const std::string& target);

  // Of the contents in the container under way.
  uint64_t weight() const { return current_.record.weight; }
  Status end_container();
  // The containers that have ended since the last call.
  std::vector<PackedContainer> take() { return std::exchange(ended_, {}); }

 private:
  Status begin(const TarHeader& header, uint64_t file_size);

  CommittedState& committed_;
  PackOptions options_;
  const Partitions& partitions_;
  PackedContainer current_;
  std::optional<ContainerWriter> writer_;
  std::string group_;
  std::string partition_;
  std::vector<PackedContainer> ended_;
};

// Holes smaller than this are stored as zeros.
inline constexpr uint64_t kSmallestHoleBytes = 4096;
// Whether a file with these extents has no hole worth keeping and no lost bytes.
bool is_dense(const Inode& inode, std::span<const Extent> extents);

}  // namespace packfs
