#pragma once

#include "base/disk.h"
#include "packer/format/container_format.h"

namespace packfs {

// Finds and decodes the frames of one container. Thread-safe. Damage that cannot be mended is
// kDamaged, with a message that names the container.
class ContainerReader {
 public:
  // Takes the seek table that `record` describes. If that is damaged, or there is no record, it
  // does with the table that it finds or by walking the frames, and is not trusted().
  static Result<ContainerReader> open(std::shared_ptr<const Readable> object,
                                      const Container* record);

  // Whether a frame that decodes is known to be the right one.
  bool trusted() const { return trusted_; }
  size_t frame_count() const { return frames_.size(); }
  // Where frame `index` starts in the tar stream; at frame_count(), where the stream ends.
  uint64_t plain_start(size_t index) const { return starts_[index].plain; }
  // The same in the container.
  uint64_t stored_start(size_t index) const { return starts_[index].stored; }
  // The frame that holds a byte of the tar stream.
  Result<size_t> frame_at(uint64_t plain_offset) const;

  // Frames [first, until) with one read, each decoded or failed on its own.
  Result<std::vector<Result<std::string>>> read_frames(size_t first, size_t until) const;
  Result<container_format::Manifest> manifest() const;
  // Reads every byte.
  Status verify(unsigned threads = 1) const;

 private:
  struct Start {
    uint64_t stored = 0;
    uint64_t plain = 0;
  };

  explicit ContainerReader(std::shared_ptr<const Readable> object) : object_(std::move(object)) {}

  Status load_seek_table(const Container* record);
  Status walk_frames();
  void add_frame(const container_format::Frame& frame);
  Result<std::string> read_stored(size_t first, size_t until) const;
  Result<std::string> decode_frame(Decoder& in, size_t index) const;
  Result<container_format::Manifest> read_manifest() const;
  Status verify_frames(size_t first, size_t end) const;
  Failure damaged(std::string_view what) const;

  std::shared_ptr<const Readable> object_;
  std::vector<container_format::Frame> frames_;  // without the manifest's
  std::vector<Start> starts_{Start{}};
  bool trusted_ = false;
};

}  // namespace packfs
