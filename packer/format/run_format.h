#pragma once

// A run holds the net edits of a range of commits, sorted, in blocks that decode on their own
// (docs/store-format.md). One commit is a run; so are merged commits. A run that starts at commit 0
// is a checkpoint: the whole state, stored twice.

#include <optional>
#include <string>
#include <vector>

#include "index/tree/records.h"

namespace packfs::run_format {

inline const std::string kFolder = "timeline";

struct Range {
  CommitNumber first = 0;
  CommitNumber last = 0;

  PACKFS_FIELDS(first, last)
  auto operator<=>(const Range&) const = default;
  bool is_checkpoint() const { return first == 0; }
};

// One name, or a checkpoint's two.
std::vector<std::string> object_names(Range range);
std::optional<Range> parse_name(std::string_view name_in_folder);

struct Identity {
  uint64_t store_id = 0;
  Range range;
  uint64_t parent_hash = 0;  // of commit first - 1
  uint64_t hash = 0;         // of commit last

  PACKFS_FIELDS(store_id, range, parent_hash, hash)
};

struct Summary {
  struct BlockPlace {
    std::string last_key;
    uint64_t offset = 0;
    uint64_t stored_bytes = 0;

    PACKFS_FIELDS(last_key, offset, stored_bytes)
  };

  Identity identity;
  uint64_t records = 0;  // deletions included
  uint64_t deletions = 0;
  std::vector<BlockPlace> blocks;

  PACKFS_FIELDS(identity, records, deletions, blocks)

  // Stored as the run's version, so that a reader that knows no leaves stops, and misses no file.
  bool has_leaves = false;
};

// The summary's frame, then the footer.
Result<std::string> encode_trailer(const Summary& summary);
inline constexpr uint64_t kFooterBytes = 12;
// The size of the summary's frame.
Result<uint64_t> decode_footer(std::string_view footer);
Result<Summary> decode_summary(std::string_view frame);

// Keys are kept apart from values, as each compresses best among its own.
class BlockBuilder {
 public:
  void add(std::string_view key, std::string_view value);
  size_t plain_bytes() const { return keys_.size() + values_.size(); }
  const std::string& last_key() const { return last_key_; }
  Result<std::string> finish() const;

 private:
  std::string keys_, values_, last_key_;
};

class Block {
 public:
  // Fails with kDamaged. A block is never empty.
  static Result<Block> decode(std::string_view frame);

  size_t size() const { return ends_.size() / 2; }
  std::string_view key(size_t index) const { return piece(2 * index); }
  std::string_view value(size_t index) const { return piece(2 * index + 1); }
  size_t lower_bound(std::string_view wanted) const;
  uint64_t memory_bytes() const { return bytes_.capacity() + sizeof(uint32_t) * ends_.capacity(); }

 private:
  std::string_view piece(size_t index) const;

  std::string bytes_;  // key, value, key, value, ...
  std::vector<uint32_t> ends_;
};

}  // namespace packfs::run_format
