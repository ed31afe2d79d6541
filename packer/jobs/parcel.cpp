#include "packer/jobs/parcel.h"

#include "base/compression.h"
#include "index/tree/path.h"

namespace packfs {
namespace {

constexpr uint64_t kJobVersion = 1;

}  // namespace

std::pair<Arrival, PackedContent> arrival_of(const std::string& directory, const LeafFile& file) {
  return {
      {.item = {.path = join_path(directory, file.name),
                .mode = file.mode,
                .uid = file.uid,
                .gid = file.gid,
                .atime = file.atime,
                .mtime = file.mtime,
                .size = file.size},
       .extents = {{.length = file.size, .content = file.content}}},
      {file.content,
       {.container = file.container, .offset = file.offset, .size = file.size, .hash = file.hash}}};
}

Result<std::string> frame_job_record(std::string_view record) {
  return compress(encode(kJobVersion).append(record), 1);
}

Result<std::string> unframe_job_record(std::string_view frame) {
  const std::string plain = TRY(decompress(frame, kGiB));
  Decoder in(plain);
  if (in.varint() != kJobVersion)
    return fail(ENOTSUP,
                "the job's machines have different versions of packfs; install one on all");
  return std::string(in.rest());
}

}  // namespace packfs
