#include "packer/engine/commit/packer.h"

#include <algorithm>

#include "base/crypto/primitives.h"
#include "index/tree/tree.h"
#include "packer/format/container_reader.h"

namespace packfs {
namespace {

TarHeader header_for(const std::string& path, const Inode& inode, uint64_t size) {
  return {path, inode.mode,   inode.uid,   inode.gid, inode.mtime.seconds,
          size, inode.device, inode.target};
}

}  // namespace

Compression compression_for(const Settings& settings, bool archive) {
  if (archive) return {settings.archive_frame_bytes, static_cast<int>(settings.archive_level)};
  return {settings.frame_bytes, static_cast<int>(settings.level)};
}

Status Packer::make_room(std::string_view directory, uint64_t member_bytes) {
  const std::string_view group = partitions_.group(directory);
  if (writer_ && (group != group_ || current_.contents.size() >= kMostContents ||
                  !TRY(writer_->has_room(member_bytes, options_.block_bytes)))) {
    TRY(end_container());
  }
  group_ = group;
  partition_ = partitions_.of(directory);
  return {};
}

Status Packer::begin(const TarHeader& header, uint64_t file_size) {
  Container& record = current_.record;
  if (!writer_) {
    record = {.id = committed_.new_container_id(),
              .generation = options_.generation,
              .newest_seconds = options_.newest_seconds,
              .archived = options_.archive,
              .partition = partition_};
    current_.pin = committed_.pins().pin({record.generation, record.id});
    writer_.emplace(TRY(committed_.store().create(container_format::object_name(record))),
                    committed_.state()->head().store_id, options_.compression);
  }
  if (record.partition != partition_) record.partition.clear();
  return writer_->begin_member(header, file_size);
}

std::vector<Extent> Packer::cut(uint64_t size) const {
  std::vector<Extent> contents;
  for (uint64_t at = 0; at < size || contents.empty(); at += kMaxContentBytes) {
    contents.push_back({at, std::min(kMaxContentBytes, size - at), committed_.new_content_id()});
  }
  return contents;
}

Status Packer::add_file(const std::string& path, const Inode& inode,
                        std::span<const Extent> contents, const ReadContent& read) {
  return add_member(header_for(path, inode, contents.empty() ? 0 : contents.back().end()), 0,
                    inode.ino, contents, read);
}

Status Packer::add_member(const TarHeader& header, uint64_t file_size, Ino owner,
                          std::span<const Extent> contents, const ReadContent& read) {
  if (dedupes() && Deduplicator::takes(header.size)) {
    std::string bytes;
    for (const Extent& each : contents) bytes += TRY(read(each));
    return add_or_link(header, file_size, owner, contents, bytes);
  }
  TRY(begin(header, file_size));
  for (const Extent& each : contents) {
    const std::string_view bytes = TRY(read(each));
    const uint64_t offset = TRY(writer_->append(bytes));
    current_.record.weight +=
        add_content(each, bytes, owner, {current_.record.id, offset}).weight();
  }
  return {};
}

Status Packer::add_or_link(const TarHeader& header, uint64_t file_size, Ino owner,
                           std::span<const Extent> contents, std::string_view bytes) {
  Container& record = current_.record;
  const std::string digest = crypto::digest(bytes);
  auto place = deduplicator_->find(bytes, digest, record.id, current_.lenders);
  const bool is_copy = place.has_value();
  if (is_copy) {
    TRY(add_link(header, file_size, digest,
                 {0, contents.front().content, place->container, place->offset, bytes.size()}));
  } else {
    TRY(begin(header, file_size));
    place = {record.id, TRY(writer_->append(bytes))};
    deduplicator_->remember(digest, *place);
  }
  for (const Extent& each : contents) {
    const uint64_t skip = each.offset - contents.front().offset;
    const uint64_t weight = add_content(each, bytes.substr(skip, each.length), owner,
                                        {place->container, place->offset + skip})
                                .weight();
    if (!is_copy) {
      record.weight += weight;
    } else if (place->container == record.id) {
      record.add_shared({.copy_weight = weight});
    } else {
      current_.lenders[place->container].add_copy(each.content, weight);
    }
  }
  return {};
}

Status Packer::add_link(TarHeader member, uint64_t file_size, std::string_view digest,
                        const container_format::Manifest::Copy& copy) {
  member.target = container_format::copy_target(member.mode, digest);
  member.mode = S_IFLNK | (member.mode & ALLPERMS);
  member.size = 0;
  TRY(begin(member, file_size));
  writer_->note_copy(copy);
  current_.record.add_shared({.link_weight = Content().weight()});
  return {};
}

Result<std::vector<Extent>> Packer::add_file(const std::string& path, const Inode& inode,
                                             std::string_view bytes) {
  TRY(make_room(directory_of(path), bytes.size()));
  std::vector<Extent> contents = cut(bytes.size());
  TRY(add_file(path, inode, contents,
               [&](const Extent& each) { return bytes.substr(each.offset, each.length); }));
  return contents;
}

const Content& Packer::add_content(const Extent& extent, std::string_view bytes, Ino owner,
                                   Deduplicator::Original place) {
  Container& record = current_.record;
  const ContentId id = extent.content;
  const Content content{.container = place.container,
                        .file_offset = extent.offset,
                        .owner = owner,
                        .offset = place.offset,
                        .size = bytes.size(),
                        .hash = checksum(bytes)};
  record.first_content = current_.contents.empty() ? id : std::min(record.first_content, id);
  record.last_content = std::max(record.last_content, id);
  weight_ += content.weight();
  current_.contents.push_back({id, content});
  return current_.contents.back().content;
}

Status Packer::add_part(const container_format::Part& part, const Inode& inode,
                        std::string_view bytes) {
  TRY(make_room(directory_of(part.path), bytes.size()));
  const Extent content{part.offset, bytes.size(), part.content};
  return add_member(header_for(container_format::part_path(part), inode, bytes.size()), inode.size,
                    inode.ino, {&content, 1}, [&](const Extent&) { return bytes; });
}

Status Packer::add_hard_links(const std::string& path, const Inode& inode, const Tree& tree,
                              PathFinder& paths) {
  for (const Link link : TRY(tree.links(inode))) {
    if (link == inode.link) continue;
    const auto other = paths.path(link);
    if (other.failed_with(ENAMETOOLONG)) continue;
    TarHeader header = header_for(TRY(other), inode, 0);
    header.target = path;
    header.hard_link = true;
    TRY(begin(header, 0));
  }
  return {};
}

Status Packer::end_container() {
  if (!writer_) return {};
  TRY(writer_->finish(current_.record));
  writer_.reset();
  const auto object = TRY(committed_.store().open(container_format::object_name(current_.record)));
  TRY(TRY(ContainerReader::open(object, &current_.record)).verify(options_.compression.threads));
  if (dedupes()) deduplicator_->remember(current_.record, current_.pin);
  ended_.push_back(std::exchange(current_, {}));
  weight_ = 0;
  return {};
}

Status PartCutter::add(uint64_t offset, std::string_view bytes) {
  const uint64_t part_bytes = part_bytes_for(packer_.options_.block_bytes);
  if (offset != start_ + part_.size()) {
    TRY(end_part());
    start_ = offset;
  }
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, part_bytes - part_.size());
    part_ += piece;
    bytes.remove_prefix(piece.size());
    if (part_.size() == part_bytes) TRY(end_part());
  }
  return {};
}

Status PartCutter::end_part() {
  if (part_.empty()) return {};
  const Extent extent{start_, part_.size(), packer_.committed_.new_content_id()};
  TRY(packer_.add_part({path_, extent.content, start_}, inode_, part_));
  extents_.push_back(extent);
  start_ = extent.end();
  part_.clear();
  return {};
}

Result<std::string> member_path(PathFinder& paths, const Inode& inode) {
  auto path = inode.links == 0 ? fail(ENAMETOOLONG) : paths.path(inode.link);
  return path.failed_with(ENAMETOOLONG) ? container_format::unnamed_path(inode.ino) : path;
}

bool is_dense(const Inode& inode, std::span<const Extent> extents) {
  if (!inode.is_file()) return true;
  uint64_t end = 0;
  for (const Extent& extent : extents) {
    if (extent.offset - end >= kSmallestHoleBytes || extent.content == kLostContent) return false;
    end = extent.end();
  }
  return inode.size - end < kSmallestHoleBytes;
}

}  // namespace packfs
