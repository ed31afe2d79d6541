#pragma once

#include <map>
#include <unordered_map>

#include "index/table/overlay.h"
#include "packer/format/leaf_format.h"

// Leads from a name to its leaf. Each directory has a hash table of 32-bit fingerprints, with a row
// for each bucket, which grows a bucket at a time (linear hashing). A fingerprint is in it at most
// once: a second file with the same one stays as rows. So a look-up reads at most one leaf.
namespace packfs {

// A directory has this row while a leaf keeps any of its files.
struct NameTable {
  uint64_t buckets = 1;
  uint64_t names = 0;
  Cookie last_cookie = 0;  // no leaf of the directory reaches beyond it
  PACKFS_FIELDS(buckets, names, last_cookie)
};

struct NameSlot {
  LeafId leaf = 0;
  uint32_t fingerprint = 0;
  auto operator<=>(const NameSlot&) const = default;
};

uint32_t fingerprint_of(std::string_view name);
Result<std::vector<NameSlot>> decode_bucket(std::string_view value);
Result<NameTable> load_name_table(const Table& rows, Ino directory);
// The only leaf that may keep a file by this name, or 0.
Result<LeafId> leaf_of_name(const Table& rows, Ino directory, std::string_view name);
// Visits every fingerprint in a directory's table.
Status scan_names(const Table& rows, Ino directory, const std::function<void(NameSlot)>& visit);

// Changes the tables of any directories. The changes reach the overlay at `save`.
class NameTableEditor {
 public:
  explicit NameTableEditor(Overlay& overlay) : overlay_(overlay) {}

  // Returns false, and adds nothing, if the fingerprint is taken.
  Result<bool> add(Ino directory, const LeafFile& file, LeafId leaf);
  Status remove(Ino directory, uint32_t fingerprint);
  void save();

 private:
  using Bucket = std::vector<NameSlot>;
  struct Open {
    Ino directory = 0;
    NameTable table;
    uint64_t stored_buckets = 0;
    std::unordered_map<uint64_t, Bucket> buckets;
  };

  Result<Open*> open(Ino directory);
  Result<Bucket*> bucket(Open& open, uint64_t number);
  Status split_next(Open& open);

  Overlay& overlay_;
  std::map<Ino, Open> open_;
};

}  // namespace packfs
