#pragma once

#include "packer/interchange/libarchive_reader.h"
#include "packer/interchange/zip_list.h"

namespace packfs {

// One entry of a zip. libarchive unpacks and checks it, and is shown it as a zip of its own, so
// that damage to one costs no other.
class ZipMember {
 public:
  // The arguments must outlive it.
  ZipMember(const FileRange& file, const ZipEntry& entry, Meter& meter)
      : file_(file), entry_(entry), meter_(meter) {}

  // Fails with ENOTSUP, and a way round, if it is encrypted or its method is unknown.
  Status open();
  // Sets the times, and the owner if there is one.
  void describe(Item& item) const;
  // The name in its own header, which should be that of the list.
  const std::string& own_name() const { return own_name_; }
  // As Source::read.
  Result<Piece> read();

 private:
  const FileRange& file_;
  const ZipEntry& entry_;
  Meter& meter_;
  std::string own_name_;
  bool has_owner_ = false;
  std::unique_ptr<Stream> bytes_;
  LibarchiveReader reader_;
  archive_entry* header_ = nullptr;
  uint64_t given_ = 0;
};

}  // namespace packfs
