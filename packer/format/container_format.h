#pragma once

// What follows a container's frames, and the names in and of containers (docs/store-format.md).

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "index/tree/commit_records.h"

namespace packfs::container_format {

inline constexpr uint64_t kMaxFrameBytes = uint64_t{16} << 20;
inline const std::string kFolder = "containers";
inline const std::string kLeafFolder = "leaves";
inline const std::array kFolders{kFolder, kLeafFolder};

struct Frame {
  uint32_t stored_bytes = 0;
  uint32_t plain_bytes = 0;
  uint32_t checksum = 0;  // the frame's own last four bytes
};

// The seek table of zstd's seekable format. Its last entry is the manifest's frame.
std::string encode_seek_table(const std::vector<Frame>& frames);
Result<std::vector<Frame>> decode_seek_table(std::string_view bytes);
uint64_t seek_table_bytes(uint64_t frames);
inline constexpr uint64_t kSeekFooterBytes = 9;
// The number of frames that a container's last bytes claim.
uint64_t frames_in_footer(std::string_view footer);

// What salvage needs beyond the tar headers. The index is not built from it.
struct Manifest {
  struct Member {
    uint64_t blocks = 0;     // its headers and bytes, so that a damaged one can be passed
    uint64_t file_size = 0;  // of a part: that of the whole file

    PACKFS_FIELDS(blocks, file_size)
  };

  // Where the bytes are that a link stands for, as of when it was written.
  struct Copy {
    uint64_t member = 0;
    ContentId content = 0;  // the first
    ContainerId container = 0;
    uint64_t offset = 0;
    uint64_t size = 0;

    PACKFS_FIELDS(member, content, container, offset, size)
  };

  uint64_t store_id = 0;
  std::vector<Member> members;
  Trailing<std::vector<Copy>> copies;  // by rising member

  PACKFS_FIELDS(store_id, members, copies)
};
inline constexpr uint64_t kMostManifestBytesForLink = 28;
Result<std::string> encode_manifest(const Manifest& manifest);
Result<Manifest> decode_manifest(std::string_view frame);
Frame manifest_frame(uint64_t stored_bytes);

// Names sort by generation, so that untarring in order leaves the newest version of each file.
struct Name {
  CommitNumber generation = 0;
  ContainerId id = 0;
};
std::string object_name(Name name);
inline std::string object_name(const Container& c) { return object_name(Name{c.generation, c.id}); }
// Of a container or a leaf object.
std::optional<Name> parse_name(std::string_view name_in_folder);

// A content that is not a whole file. Later parts of a file sort later.
struct Part {
  std::string path;
  ContentId content = 0;
  uint64_t offset = 0;
};
std::string part_path(const Part& part);
std::optional<Part> parse_part_path(std::string_view path);
// The target of the symbolic link that stands for a copy, which leads nowhere. It tells the mode,
// and the SHA-256 of the member that has the bytes.
std::string copy_target(uint32_t mode, std::string_view digest);
std::string digest_in_target(std::string_view target);

// Where the bytes of an inode go that has no path, and with a suffix those of a content.
std::string unnamed_path(uint64_t number);

}  // namespace packfs::container_format
