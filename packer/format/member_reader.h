#pragma once

#include "packer/format/container_reader.h"
#include "packer/format/tar_header.h"

namespace packfs {

// Reads a container's tar stream by its headers alone, mostly in order. Not thread-safe.
class MemberReader {
 public:
  struct Member {
    TarHeader header;
    uint64_t offset = 0;     // of its bytes in the stream
    uint64_t file_size = 0;  // of a part: that of the whole file, if the manifest can be read
    std::optional<container_format::Manifest::Copy> copy;  // of a link that stands for one
  };
  // The members whose headers cannot be read.
  struct Skipped {
    uint64_t members = 0;
    std::optional<Error> rest;  // why all from some point on are, if they could not be counted
  };

  explicit MemberReader(ContainerReader reader) : reader_(std::move(reader)) {}

  const ContainerReader& reader() const { return reader_; }
  // Up to `count` bytes at `offset`, from one frame. They last until the next call.
  Result<std::string_view> some(uint64_t offset, uint64_t count);
  Result<std::string> read(uint64_t offset, uint64_t count);
  Result<Skipped> scan(const std::function<Status(const Member&)>& visit);

 private:
  ContainerReader reader_;
  size_t index_ = SIZE_MAX;
  std::string frame_;
};

}  // namespace packfs
