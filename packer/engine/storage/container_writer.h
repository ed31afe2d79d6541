#pragma once

#include <deque>
#include <future>

#include "packer/format/container_format.h"
#include "packer/format/tar_header.h"
#include "packer/objects/object_store.h"

namespace packfs {

struct Compression {
  uint64_t frame_bytes = 0;
  int level = 0;
  unsigned threads = 1;  // with 1, the caller's own
};

// Writes one container. After a failure, destroy it; nothing is left in the store then, unless
// finish failed. Not thread-safe.
class ContainerWriter {
 public:
  ContainerWriter(std::unique_ptr<Upload> upload, uint64_t store_id, Compression compression);

  // The next header.size bytes appended are this member's. One that fits a frame gets into one.
  Status begin_member(const TarHeader& header, uint64_t file_size);
  // Says that the member just begun is the link of a copy.
  void note_copy(container_format::Manifest::Copy copy);
  // Returns the offset of `bytes` in the tar stream.
  Result<uint64_t> append(std::string_view bytes);

  // Whether the container stays within `limit_bytes` with that member, should it not compress.
  Result<bool> has_room(uint64_t member_bytes, uint64_t limit_bytes);

  // Makes the container durable and fills in the size and the seek table of `record`.
  Status finish(Container& record);

 private:
  struct Compressed {
    std::string bytes;
    std::vector<container_format::Frame> frames;
  };

  Status put(std::string_view bytes);
  Status end_frame();
  // Starts on the waiting frames, then writes until at most `in_flight` batches are left.
  Status compress_batch(size_t in_flight);
  uint64_t worst_size(uint64_t more_bytes) const;

  std::unique_ptr<Upload> upload_;
  Compression compression_;
  container_format::Manifest manifest_;
  std::vector<container_format::Frame> frames_;
  std::string frame_;
  std::vector<std::string> batch_;
  std::deque<std::future<Result<Compressed>>> compressing_;
  uint64_t plain_bytes_ = 0;
  uint64_t written_plain_bytes_ = 0;
  uint64_t stored_bytes_ = 0;
  uint64_t member_bytes_left_ = 0;
};

}  // namespace packfs
