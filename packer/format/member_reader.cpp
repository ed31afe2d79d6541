#include "packer/format/member_reader.h"

#include <algorithm>

namespace packfs {

Result<std::string_view> MemberReader::some(uint64_t offset, uint64_t count) {
  const size_t index = TRY(reader_.frame_at(offset));
  if (index != index_) {
    frame_ = TRY(std::move(TRY(reader_.read_frames(index, index + 1)).front()));
    index_ = index;
  }
  return std::string_view(frame_).substr(offset - reader_.plain_start(index), count);
}

Result<std::string> MemberReader::read(uint64_t offset, uint64_t count) {
  std::string bytes;
  while (bytes.size() < count) bytes += TRY(some(offset + bytes.size(), count - bytes.size()));
  return bytes;
}

Result<MemberReader::Skipped> MemberReader::scan(
    const std::function<Status(const Member&)>& visit) {
  const auto manifest = reader_.manifest().value_or(container_format::Manifest{});
  const auto& members = manifest.members;
  const auto copy_at = [&](size_t index) -> std::optional<container_format::Manifest::Copy> {
    if (!manifest.copies) return std::nullopt;
    const auto found = std::ranges::lower_bound(*manifest.copies, index, {},
                                                &container_format::Manifest::Copy::member);
    return found != manifest.copies->end() && found->member == index ? std::optional(*found)
                                                                     : std::nullopt;
  };
  Skipped skipped;
  uint64_t start = 0;
  for (size_t index = 0; members.empty() || index < members.size(); ++index) {
    uint64_t offset = start;
    const auto header = decode_tar_header(
        [&](uint64_t count) { return read(std::exchange(offset, offset + count), count); });
    if (!header && !header.failed_with(kDamaged)) return fail(header.error());
    if (header && !*header) break;
    if (header) {
      TRY(visit(
          {**header, offset, members.empty() ? 0 : members[index].file_size, copy_at(index)}));
      start = offset + (*header)->size + tar_padding((*header)->size);
    } else if (members.empty()) {
      skipped.rest = header.error();
      break;
    } else {
      ++skipped.members;
      start += members[index].blocks * kTarBlockBytes;
    }
  }
  return skipped;
}

}  // namespace packfs
