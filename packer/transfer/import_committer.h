#pragma once

// The second half of an import: putting what has been packed into the tree.

#include <bitset>

#include "packer/transfer/import.h"

namespace packfs {

// An item whose bytes, if it has any, are packed.
struct Arrival {
  Item item;
  std::vector<Extent> extents;
  Ino same_bytes_as = 0;  // then it brings attributes only

  // A container's worth of them waits for its commit, so they wait encoded.
  void encode_to(std::string& out) const;
  static Arrival decode_from(Decoder& in);
};

struct Batch {
  std::string arrivals;
  std::vector<std::shared_ptr<const PackedContainer>> containers;  // in the order written

  struct Use {
    const PackedContainer* container;
    const PackedContent* packed;
  };
  // It must have that content.
  Use find_content(ContentId id) const;
  ContentId first_content() const;
};

// A bit for each. Thread-safe.
class InodeSet {
 public:
  void add(Ino ino);
  // Takes in all inodes from this one on, at no cost.
  void add_from(Ino first);
  // Of a set that has had no add_from.
  void add_all(const InodeSet& other);
  bool contains(Ino ino) const;

 private:
  static constexpr size_t kPageInodes = 4096;

  mutable std::mutex mutex_;
  Ino all_from_ = UINT64_MAX;
  std::unordered_map<uint64_t, std::bitset<kPageInodes>> pages_;
};

// `taken` has the inodes that stand for an item of this import.

// Whether `item` takes the name of `present`. Fails, with the reason, if that is an error.
Result<bool> takes_name(const Item& item, const Inode& present, const ImportOptions& options,
                        const InodeSet& taken);

struct Placed {
  ImportReport report;
  std::vector<std::pair<std::string, std::string>> failures;  // path in the tree, and cause
};

// Of a path in the tree.
inline std::string path_in_source(const std::string& path, const ImportOptions& options) {
  return path.substr(std::min(options.into.empty() ? 0 : options.into.size() + 1, path.size()));
}

// Gives a batch to `commit`, a part at a time so that other writers get their turns. It judges each
// name anew, since the tree may have changed. `placed` covers what was committed, whatever the
// outcome. The caller holds the maintenance lock.
Status place(Volume& volume, const BulkEditor::Step& commit, const Batch& batch,
             const ImportOptions& options, InodeSet& taken, Placed& placed);

}  // namespace packfs
