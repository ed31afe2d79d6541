#include "packer/engine/leaves/leaf_rows.h"

namespace packfs {

std::string FileRows::key(RowKind kind) const {
  if (kind == RowKind::kContent) return content_key(file.content);
  std::string key = kind == RowKind::kName    ? keys::name(directory, file.name)
                    : kind == RowKind::kEntry ? keys::entry(directory, file.cookie)
                                              : keys::inode(file.ino);
  return fate == kLive ? key : keys::history(key, fate);
}

std::string FileRows::value(RowKind kind) const {
  if (kind == RowKind::kContent) return encode(content());
  if (kind == RowKind::kInode) return stamp(file.changed, encode_inode(inode()));
  if (kind == RowKind::kName) return stamp(file.named, encode_name({file.cookie, file.ino}));
  return stamp(file.named, encode_entry({file.cookie, file.ino, file.name}));
}

Inode FileRows::inode() const {
  return {.ino = file.ino,
          .mode = file.mode,
          .uid = file.uid,
          .gid = file.gid,
          .links = 1,
          .size = file.size,
          .allocated = file.size,
          .atime = file.atime,
          .mtime = file.mtime,
          .ctime = file.ctime,
          .arrived_seconds = file.arrived_seconds,
          .link = {directory, file.cookie},
          .head = {0, file.size, file.content}};
}

Content FileRows::content() const {
  return {.container = file.container,
          .references = fate == kLive ? 1U : 0U,
          .past_references = fate == kLive ? 0U : 1U,
          .owner = file.ino,
          .offset = file.offset,
          .size = file.size,
          .hash = file.hash};
}

Result<bool> FileRows::are_in(const Table& table) const {
  for (const RowKind kind : kRowKinds) {
    if (TRY(table.get(key(kind))) != value(kind)) return false;
  }
  return true;
}

void FileRows::put_into(Overlay& overlay) const {
  for (const RowKind kind : kRowKinds) overlay.put(key(kind), value(kind));
}

Result<std::optional<LeafFile>> file_from_rows(const Table& table, Link link,
                                               std::string_view entry, Fate fate) {
  const std::optional<LeafFile> none;
  Entry named = TRY(decode_entry(link.cookie, unstamp(entry).body));
  LeafFile file{.ino = named.ino, .cookie = link.cookie, .name = std::move(named.name)};
  const FileRows rows{link.parent, file, fate};
  const std::string inode_row = TRY(table.get(rows.key(RowKind::kInode)));
  if (inode_row.empty()) return none;
  const Inode inode = TRY(decode_inode(file.ino, unstamp(inode_row).body));
  if (!inode.is_file() || !inode.head.sealed()) return none;
  const auto content = TRY(find_record<Content>(table, content_key(inode.head.content)));
  if (!content) return none;
  file.content = inode.head.content;
  file.named = unstamp(entry).born;
  file.changed = unstamp(inode_row).born;
  std::tie(file.mode, file.uid, file.gid) = std::tie(inode.mode, inode.uid, inode.gid);
  std::tie(file.atime, file.mtime, file.ctime) = std::tie(inode.atime, inode.mtime, inode.ctime);
  file.arrived_seconds = inode.arrived_seconds;
  file.size = content->size;
  file.container = content->container;
  file.offset = content->offset;
  file.hash = content->hash;
  // Whatever a leaf has no column for makes a difference here.
  const bool lossless = rows.value(RowKind::kInode) == inode_row &&
                        rows.content().fields() == content->fields() &&
                        rows.value(RowKind::kName) == TRY(table.get(rows.key(RowKind::kName)));
  return lossless ? std::optional(std::move(file)) : none;
}

bool RowSubject::is_about(const LeafFile& file) const {
  if (kind == RowKind::kName) return file.name == name;
  return number == (kind == RowKind::kEntry   ? file.cookie
                    : kind == RowKind::kInode ? file.ino
                                              : file.content);
}

bool RowSubject::allows(Fate fate) const {
  if (fate == kGone || kind == RowKind::kContent) return fate != kGone;
  return in_history ? fate != kLive && (ended == 0 || ended == fate) : fate == kLive;
}

std::optional<RowSubject> subject_of(std::string_view key) {
  if (key.starts_with(keys::kContents))
    return RowSubject{.kind = RowKind::kContent,
                      .number = keys::number_after(keys::kContents, key)};
  RowSubject subject{.in_history = key.starts_with(keys::kHistory)};
  if (!subject.in_history && !key.starts_with(keys::kTree)) return std::nullopt;
  const keys::TreeKey parsed = keys::parse_tree(key);
  Decoder rest(parsed.rest);
  subject.directory = parsed.ino;
  if (parsed.part == keys::Part::kName) {
    subject.name = rest.bytes(parsed.rest.find('\0'));
    rest.bytes(1);
  } else if (parsed.part == keys::Part::kEntry) {
    subject.kind = RowKind::kEntry;
    subject.number = rest.ordered();
  } else if (parsed.part == keys::Part::kInode) {
    subject.kind = RowKind::kInode;
    subject.number = parsed.ino;
  } else {
    return std::nullopt;
  }
  if (!rest.rest().empty()) subject.ended = rest.fixed(sizeof(CommitNumber));
  return rest.ok() ? std::optional(subject) : std::nullopt;
}

}  // namespace packfs
