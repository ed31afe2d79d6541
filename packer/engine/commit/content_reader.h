#pragma once

#include <condition_variable>
#include <span>
#include <thread>

#include "base/lru_cache.h"
#include "packer/engine/commit/committed_state.h"
#include "packer/format/container_reader.h"
#include "packer/format/log_reader.h"
#include "packer/objects/object_store.h"

namespace packfs {

// Where contents are to be found. Holding it keeps them from being deleted.
struct Sources {
  std::shared_ptr<const Table> state;
  std::shared_ptr<const LogReader> log;  // may be null if no extent is in the log
};

// Reads contents through a bounded cache of decoded frames. It gives the right bytes or fails,
// and notes the damage that it meets. Thread-safe.
class ContentReader {
 public:
  // With `decode_ahead`, a thread of its own decodes the frames that follow a sequential reader.
  ContentReader(CommittedState& committed, uint64_t cache_bytes, bool decode_ahead);

  // Bytes [from, until) of a file with these extents, in order. Holes are zeros.
  Result<std::string> read(const Sources& sources, std::span<const Extent> extents, uint64_t from,
                           uint64_t until);
  // A whole content, checked against its hash.
  Result<std::string> read(const Table& state, const Content& content);

  // Any bytes of a container's tar stream, checked only against the checksums of their frames.
  Result<std::string> read_stream(const Table& state, ContainerId id, uint64_t offset,
                                  uint64_t length);

  // Closes a deleted container, whose space is held while it is open.
  void forget(ContainerId id) { containers_.erase(id); }

 private:
  using Reader = std::shared_ptr<const ContainerReader>;
  using Bytes = std::shared_ptr<const std::string>;

  // Frames [first, until) of a container.
  struct Stretch {
    ContainerId id = 0;
    size_t first = 0;
    size_t until = 0;
  };

  // Passes `outcome` on, having noted the container if it says that is damaged.
  Status noting(const Table& state, ContainerId id, const Status& outcome);
  Status append_logged(const LogReader& log, const Extent& extent, std::string& out);
  Status append_sealed(const Table& state, const Extent& extent, std::string& out);
  Status append_stream(ContainerId id, const Reader& reader, uint64_t offset, uint64_t length,
                       std::string& out);
  Result<Reader> container(const Table& state, ContainerId id);
  // Caches frames from `first` on, up to `until` or the next that is cached; returns the first.
  Result<Bytes> decode(ContainerId id, const ContainerReader& reader, size_t first, size_t until);
  // Null unless it is cached, or was being decoded ahead and is now.
  Bytes find_frame(ContainerId id, size_t index);
  void look_ahead(ContainerId id, const Reader& reader, size_t frame);
  Stretch next_to_decode(const ContainerReader& reader);
  void decode_ahead(const std::stop_token& stop);

  ObjectStore& store_;
  DamageNotes& damage_;
  const uint64_t ahead_bytes_;
  LruCache<ContainerId, ContainerReader> containers_;
  LruCache<std::pair<ContainerId, uint64_t>, std::string> frames_;  // container 0 is the log

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::pair<ContainerId, size_t> last_frame_;
  std::pair<ContainerId, size_t> followed_frame_;  // the last that a reader stepped to
  Reader followed_;                                // its container, until the decoder has seen it
  Stretch decoding_;
  std::jthread decoder_;
};

}  // namespace packfs
