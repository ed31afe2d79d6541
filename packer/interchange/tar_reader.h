#pragma once

// The members of any tar: V7, ustar, GNU or pax, also several joined. libarchive would do, but it
// misreads times before 1970, and obeys a size that a directory claims, which swallows files.

#include <vector>

#include "packer/interchange/stream.h"

namespace packfs {

struct TarMember {
  struct Range {
    uint64_t offset = 0, length = 0;
  };

  char type = '0';
  std::string name, target;
  uint32_t permissions = 0;
  uint64_t uid = 0, gid = 0, major = 0, minor = 0;
  Time mtime;
  std::optional<Time> atime;
  uint64_t size = 0;        // with its holes
  std::vector<Range> data;  // in order, as they follow in the tar
  // The pax records that say none of the above, in order.
  std::vector<std::pair<std::string, std::string>> records;
};

struct TarField {
  size_t at, width;
};

// Whether `bytes` start with a header block whose checksum is right.
bool starts_tar_header(std::string_view bytes);
// Whether they start with what once was one, or the beginning of one.
bool has_tar_magic(std::string_view bytes);

// After a failure it is of no more use.
class TarReader {
 public:
  explicit TarReader(Stream& in) : in_(in) {}

  // Passes over what is left of the last member. Nothing at the end.
  Result<std::optional<TarMember>> next();
  // At most that much of the member's data, and at least a byte.
  Result<std::string_view> read(uint64_t most);

 private:
  struct Extensions;

  Result<bool> find_header();
  Result<std::string> take_header_bytes(uint64_t count);
  Result<TarMember> read_member(const Extensions& extensions);
  Status read_gnu_map(TarMember& member);
  Status read_pax_map(TarMember& member);
  std::string_view field(TarField where) const;
  Result<uint64_t> unsigned_field(TarField where) const;

  Stream& in_;
  std::string block_;
  uint64_t header_bytes_ = 0;  // of the current member
  uint64_t data_left_ = 0;
  // A link or directory that claims a size mostly has no data. The next block shows if it has.
  uint64_t doubtful_bytes_ = 0;
  std::map<std::string, std::string> global_records_;
};

}  // namespace packfs
