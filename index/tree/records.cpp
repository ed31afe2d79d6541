#include "index/tree/records.h"

#include <algorithm>

#include "base/difference_coding.h"
#include "base/text.h"
#include "index/tree/path.h"

namespace packfs {
namespace {

// What is alike from file to file comes first, so that it compresses as one run.
template <class Coder, class InodeType>
void code_inode(Coder& coder, InodeType& inode) {
  coder.plain(inode.mode);
  coder.plain(inode.uid);
  coder.plain(inode.gid);
  coder.plain(inode.links);
  coder.plain(inode.device);
  coder.plain(inode.link.parent);
  coder.relative(inode.link.cookie, inode.ino);
  coder.plain(inode.tail_extents);
  coder.plain(inode.xattr_bytes);
  coder.plain(inode.target);
  coder.plain(inode.head.skip);
  coder.plain(inode.ctime.seconds);
  coder.relative(inode.mtime.seconds, inode.ctime.seconds);
  coder.relative(inode.atime.seconds, inode.ctime.seconds);
  coder.relative(inode.arrived_seconds, inode.ctime.seconds);
  coder.relative(inode.head.content, inode.ino);
  coder.plain(inode.size);
  coder.relative(inode.allocated, inode.size);
  coder.relative(inode.head.length, inode.size);
  coder.plain(inode.ctime.nanos);
  coder.same_or_plain(inode.mtime.nanos, inode.ctime.nanos);
  coder.same_or_plain(inode.atime.nanos, inode.ctime.nanos);
}

Result<Entry> with_sound_name(Entry entry) {
  if (is_name(entry.name) && entry.name.size() <= kMaxNameBytes) return entry;
  return fail(kDamaged, "an entry has the name '{}', which none can",
              printable(entry.name.substr(0, kMaxNameBytes)));
}

}  // namespace

Extent Extent::clipped(uint64_t from, uint64_t until) const {
  const uint64_t start = std::max(from, offset);
  return {start, std::min(until, end()) - start, content, skip + (start - offset)};
}

std::string encode_inode(const Inode& inode) {
  DifferenceWriter writer;
  writer.bytes.reserve(64);
  code_inode(writer, inode);
  return std::move(writer.bytes);
}

Result<Inode> decode_inode(Ino ino, std::string_view body) {
  Inode inode;
  inode.ino = ino;
  DifferenceReader reader(body);
  code_inode(reader, inode);
  TRY(reader.finish());
  return inode;
}

std::string encode_entry(const Entry& entry) {
  DifferenceWriter writer;
  writer.relative(entry.ino, entry.cookie);
  writer.plain(entry.name);
  return std::move(writer.bytes);
}

Result<Entry> decode_entry(Cookie cookie, std::string_view body) {
  Entry entry{.cookie = cookie};
  DifferenceReader reader(body);
  reader.relative(entry.ino, cookie);
  reader.plain(entry.name);
  TRY(reader.finish());
  return with_sound_name(std::move(entry));
}

std::string encode_name(const Entry& entry) {
  DifferenceWriter writer;
  writer.plain(entry.cookie);
  writer.relative(entry.ino, entry.cookie);
  return std::move(writer.bytes);
}

Result<Entry> decode_name(std::string_view name, std::string_view body) {
  Entry entry{.name = std::string(name)};
  DifferenceReader reader(body);
  reader.plain(entry.cookie);
  reader.relative(entry.ino, entry.cookie);
  TRY(reader.finish());
  return with_sound_name(std::move(entry));
}

std::string stamp(CommitNumber born, std::string_view body) {
  std::string value;
  value.reserve(body.size() + 4);
  put_varint(value, born);
  value += body;
  return value;
}

Stamped unstamp(std::string_view value) {
  Decoder in(value);
  const CommitNumber born = in.varint();
  return {born, in.rest()};
}

}  // namespace packfs
