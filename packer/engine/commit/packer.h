#pragma once

#include "index/tree/path_finder.h"
#include "packer/engine/commit/committed_state.h"
#include "packer/engine/commit/deduplicator.h"
#include "packer/engine/commit/partitions.h"
#include "packer/engine/storage/container_writer.h"

namespace packfs {

struct PackedContent {
  ContentId id = 0;
  Content content;
  PACKFS_FIELDS(id, content)
};

// A container that is durable and verified, but in no commit yet.
struct PackedContainer {
  Container record;
  std::vector<PackedContent> contents;
  Pins::Pin pin;
  std::map<ContainerId, Lender> lenders;  // where those of its contents lie that are not in it
};

struct PackOptions {
  CommitNumber generation = 0;
  Compression compression;
  bool archive = false;
  uint64_t block_bytes = 0;
  int64_t newest_seconds = 0;
  Dedupe dedupe = Dedupe::kOff;
};

Compression compression_for(const Settings& settings, bool archive);
// The size of the parts of a large file.
inline uint64_t part_bytes_for(uint64_t block_bytes) {
  return std::min(kMaxContentBytes, block_bytes / 4);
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
      : committed_(committed), options_(options), partitions_(partitions) {
    if (options.dedupe != Dedupe::kOff) deduplicator_.emplace(committed, options.dedupe);
  }

  // For the containers that begin from now on.
  void redate(const PackOptions& options) { options_ = options; }
  // Ends the container if a member of this size from `directory` belongs in another.
  Status make_room(std::string_view directory, uint64_t member_bytes);

  // Where a file of this size is cut into contents, which get new ids. It has at least one.
  std::vector<Extent> cut(uint64_t size) const;
  // A member that stands for `inode` at `path` and holds those contents, which `read` gives in
  // turn. Call make_room first.
  using ReadContent = std::function<Result<std::string_view>(const Extent&)>;
  Status add_file(const std::string& path, const Inode& inode, std::span<const Extent> contents,
                  const ReadContent& read);
  // Cuts a file that is in memory, and adds it.
  Result<std::vector<Extent>> add_file(const std::string& path, const Inode& inode,
                                       std::string_view bytes);
  // Members for the other names of a file that has just been added.
  Status add_hard_links(const std::string& path, const Inode& inode, const Tree& tree,
                        PathFinder& paths);
  // A member of its own for a content that is not a whole file.
  Status add_part(const container_format::Part& part, const Inode& inode, std::string_view bytes);

  // A link for a copy that lies elsewhere already. `member` is what it stands for.
  Status add_link(TarHeader member, uint64_t file_size, std::string_view digest,
                  const container_format::Manifest::Copy& copy);

  bool dedupes() const { return deduplicator_.has_value(); }
  // Of the contents of the container under way, wherever they lie.
  uint64_t weight() const { return weight_; }
  Status end_container();
  // The containers that have ended since the last call.
  std::vector<PackedContainer> take() { return std::exchange(ended_, {}); }

 private:
  friend class PartCutter;

  // The offsets of `contents` are those in the file.
  Status add_member(const TarHeader& header, uint64_t file_size, Ino owner,
                    std::span<const Extent> contents, const ReadContent& read);
  Status add_or_link(const TarHeader& header, uint64_t file_size, Ino owner,
                     std::span<const Extent> contents, std::string_view bytes);
  Status begin(const TarHeader& header, uint64_t file_size);
  const Content& add_content(const Extent& extent, std::string_view bytes, Ino owner,
                             Deduplicator::Original place);

  CommittedState& committed_;
  PackOptions options_;
  const Partitions& partitions_;
  std::optional<Deduplicator> deduplicator_;
  PackedContainer current_;
  uint64_t weight_ = 0;
  std::optional<ContainerWriter> writer_;
  std::string group_;
  std::string partition_;
  std::vector<PackedContainer> ended_;
};

// Packs the bytes of a large or sparse file as they come. Those that lie end to end become one
// part, up to the size of a part.
class PartCutter {
 public:
  PartCutter(Packer& packer, std::string path, const Inode& inode)
      : packer_(packer), path_(std::move(path)), inode_(inode) {}

  // At rising offsets.
  Status add(uint64_t offset, std::string_view bytes);
  // Packs the rest.
  Status finish() { return end_part(); }
  const std::vector<Extent>& extents() const { return extents_; }

 private:
  Status end_part();

  Packer& packer_;
  const std::string path_;
  const Inode& inode_;
  uint64_t start_ = 0;
  std::string part_;
  std::vector<Extent> extents_;
};

// The name of a file's member: its path, unless it has none or one that is too long.
Result<std::string> member_path(PathFinder& paths, const Inode& inode);

// Holes smaller than this are stored as zeros.
inline constexpr uint64_t kSmallestHoleBytes = 4096;
// Whether a file with these extents has no hole worth keeping and no lost bytes.
bool is_dense(const Inode& inode, std::span<const Extent> extents);

}  // namespace packfs
