#include "packer/engine/leaves/leaf_editor.h"

#include <algorithm>

#include "index/tree/tree.h"

namespace packfs {

Result<bool> may_join_leaf(const LeafTable& table, Ino directory, const LeafFile& file) {
  if (TRY(leaf_of_name(table.rows(), directory, file.name)) != 0) return false;
  for (const bool in_history : {false, true}) {
    const auto other =
        table.find({.kind = RowKind::kInode, .number = file.ino, .in_history = in_history});
    if (other.failed_with(kDamaged) || TRY(other).leaf) return false;
  }
  return true;
}

LeafEditor::LeafEditor(const LeafTable& base, Overlay& edits, Options options)
    : base_(base),
      edits_(edits),
      options_(std::move(options)),
      names_(edits),
      inodes_(edits, keys::kInodeLeaves),
      contents_(edits, keys::kContentLeaves) {}

Result<std::vector<std::pair<LeafId, size_t>>> LeafEditor::find_edited() const {
  std::vector<std::pair<LeafId, size_t>> edited;
  for (const auto& [key, value] : edits_.edits()) {
    const auto subject = subject_of(key);
    if (!subject || subject->ended == options_.commit) continue;
    // A name in the tree changes only together with its entry.
    if (subject->kind == RowKind::kName
            ? !subject->in_history
            : subject->number >=
                  (subject->kind == RowKind::kContent ? first_new_content_ : first_new_ino_))
      continue;
    const auto found = base_.find(*subject);
    // A stored row may lie in the range of a damaged leaf.
    if (found.failed_with(kDamaged) && !TRY(base_.rows().get(key)).empty()) continue;
    if (const auto place = TRY(found); place.leaf)
      edited.emplace_back(place.leaf->record.id, place.index);
  }
  std::ranges::sort(edited);
  edited.erase(std::unique(edited.begin(), edited.end()), edited.end());
  return edited;
}

// Returns the file's new fate, and gives `file` its new place.
Result<Fate> LeafEditor::settle(const FileRows& before, LeafFile& file) {
  const auto content = TRY(find_record<Content>(edits_, before.key(RowKind::kContent)));
  if (content)
    std::tie(file.container, file.offset) = std::tie(content->container, content->offset);
  FileRows after{before.directory, file, before.fate};
  if (content && content->references == 0 && before.fate == kLive) after.fate = options_.commit;
  const bool stays = content && TRY(after.are_in(edits_));
  for (const RowKind kind : kRowKinds) {
    const std::string key = before.key(kind);
    const auto edit = edits_.find_edit(key);
    if (edit == edits_.edits().end() && (!stays || after.key(kind) != key)) {
      edits_.put(key, before.value(kind));
    } else if (edit != edits_.edits().end() && edit->second.empty()) {
      edits_.revert(key);  // no stored row is there to be deleted
    }
    if (stays) edits_.revert(after.key(kind));
  }
  if (!stays) file = before.file;
  return stays ? after.fate : kGone;
}

Status LeafEditor::absorb_edits() {
  first_new_ino_ = TRY(Tree(base_).totals()).next_id;
  first_new_content_ = TRY(load_head(base_)).next_content;
  const auto edited = TRY(find_edited());
  for (auto each = edited.begin(); each != edited.end();) {
    const auto leaf = TRY(base_.open(each->first));
    LeafRecord record = leaf->record;
    record.fates.resize(record.files, kLive);
    LeafFiles moved;  // empty unless a content has
    for (; each != edited.end() && each->first == record.id; ++each) {
      const FileRows before = leaf->rows(each->second);
      LeafFile file = before.file;
      if ((record.fates[each->second] = TRY(settle(before, file))) == kGone)
        TRY(names_.remove(record.directory, fingerprint_of(file.name)));
      if (file == before.file) continue;
      if (moved.empty()) moved = *leaf->files;
      moved[each->second] = std::move(file);
    }
    if (record.count(kLive) == record.files) record.fates.clear();
    if (record.kept() == 0) {
      TRY(empty(*leaf));
      continue;
    }
    if (!moved.empty()) {
      release(record);
      TRY(write(record, moved));
    }
    save(record);
  }
  return {};
}

Status LeafEditor::remove_row(const std::string& key, bool may_be_stored) {
  if (may_be_stored && !TRY(base_.rows().get(key)).empty()) {
    edits_.erase(key);
  } else {
    edits_.revert(key);
  }
  return {};
}

// Makes a file the next of a new leaf. If its name's fingerprint is taken, it is rows instead.
Result<bool> LeafEditor::enter(LeafRecord& record, const LeafMember& member) {
  const LeafFile& file = member.file;
  const FileRows rows{record.directory, file, member.fate};
  if (!TRY(names_.add(record.directory, file, record.id))) {
    if (!member.has_rows) rows.put_into(edits_);
    return false;
  }
  if (member.has_rows) {
    TRY(remove_row(rows.key(RowKind::kName), record.directory < first_new_ino_));
    TRY(remove_row(rows.key(RowKind::kEntry), file.cookie < first_new_ino_));
    TRY(remove_row(rows.key(RowKind::kInode), file.ino < first_new_ino_));
    TRY(remove_row(rows.key(RowKind::kContent), file.content < first_new_content_));
  }
  TRY(inodes_.set(file.ino, record.id));
  TRY(contents_.set(file.content, record.id));
  if (record.fed != 0) fed_slots_.push_back({file.ino, record.id, record.fates.size()});
  record.fates.push_back(member.fate);
  return true;
}

void LeafEditor::save_new(LeafRecord& record, Cookie first, Cookie last) {
  record.first_cookie = first;
  record.last_cookie = last;
  record.files = record.fates.size();
  if (record.count(kLive) == record.files) record.fates.clear();
  save(record);
  edits_.put(leaf_order_key(record.directory, last), encode(record.id));
}

Status LeafEditor::add(Ino directory, std::vector<LeafMember> members, bool fed) {
  const uint64_t most = options_.files_per_leaf;
  // Leaves may have been turned off since the work was planned.
  if (most == 0) {
    for (const LeafMember& member : members) {
      if (!member.has_rows) FileRows{directory, member.file, member.fate}.put_into(edits_);
    }
    return {};
  }
  for (auto member = members.begin(); member != members.end();) {
    const uint64_t wanted = files_for_next_leaf(members.end() - member, most);
    LeafRecord record{
        .id = options_.new_leaf_id(), .directory = directory, .fed = fed ? options_.commit : 0};
    LeafFiles files;
    files.reserve(wanted);
    for (; member != members.end() && files.size() < wanted; ++member) {
      if (TRY(enter(record, *member))) files.push_back(std::move(member->file));
    }
    if (files.empty()) continue;
    TRY(write(record, files));
    save_new(record, files.front().cookie, files.back().cookie);
  }
  return {};
}

Status LeafEditor::adopt(Ino directory, std::span<const LeafMember> members, const ReadyLeaf& ready,
                         bool fed) {
  LeafRecord record = ready.record;
  record.id = options_.new_leaf_id();
  record.directory = directory;
  record.fed = fed ? options_.commit : 0;
  for (const LeafMember& member : members) {
    if (!TRY(enter(record, member))) record.fates.push_back(kGone);
  }
  if (record.count(kGone) == members.size()) return {};
  save_new(record, members.front().file.cookie, members.back().file.cookie);

  const std::string key = container_key(ready.object.id);
  Container object = TRY(find_record<Container>(edits_, key)).value_or(ready.object);
  if (object.live_weight == 0) object.first_content = record.id;
  object.last_content = record.id;
  object.live_weight += record.stored_bytes;
  edits_.put(key, encode(object));
  return {};
}

Result<std::vector<LeafMember>> LeafEditor::dissolve(const Leaf& leaf) {
  std::vector<LeafMember> members;
  for (size_t index = 0; index < leaf.files->size(); ++index) {
    const FileRows each = leaf.rows(index);
    if (each.fate == kGone) continue;
    TRY(names_.remove(each.directory, fingerprint_of(each.file.name)));
    members.push_back({each.file, each.fate, /*has_rows=*/false});
  }
  TRY(empty(leaf));
  return members;
}

Status LeafEditor::rewrite(const Leaf& leaf) {
  LeafRecord record = leaf.record;
  release(record);
  TRY(write(record, *leaf.files));
  edits_.put(leaf_key(record.id), encode(record));
  return {};
}

// The maps of numbers may go on leading to it, as to any leaf that has lost a file.
Status LeafEditor::abandon(const LeafRecord& record, std::span<const uint32_t> fingerprints) {
  if (record.kept() > 0) edits_.erase(leaf_order_key(record.directory, record.last_cookie));
  edits_.erase(leaf_key(record.id));
  release(record);
  for (const uint32_t each : fingerprints) TRY(names_.remove(record.directory, each));
  return {};
}

// If the feed still refers to it, it is written anew with only the names, which is all that needs.
Status LeafEditor::empty(const Leaf& leaf) {
  LeafRecord record = leaf.record;
  record.fates.assign(record.files, kGone);
  edits_.erase(leaf_order_key(record.directory, record.last_cookie));
  LeafFiles names;
  for (const LeafFile& file : *leaf.files) {
    TRY(inodes_.clear(file.ino, record.id));
    TRY(contents_.clear(file.content, record.id));
    names.push_back({file.cookie, file.cookie, kFirstContent, file.name, 0, 0, S_IFREG});
  }
  if (record.fed > options_.feed_after) {
    release(record);
    TRY(write(record, names));
  }
  save(record);
  return {};
}

Status LeafEditor::write(LeafRecord& record, std::span<const LeafFile> files) {
  Container& object = object_.record;
  if (object_.bytes.empty()) {
    object = {.id = options_.new_object_id() | kHoldsLeaves,
              .generation = options_.commit,
              .first_content = record.id};
  }
  const std::string bytes = TRY(encode_leaf_and_check(files));
  record.stamp.reset();
  record.generation = object.generation;
  record.object_number = object.id & ~kHoldsLeaves;
  record.offset = object_.bytes.size();
  record.stored_bytes = bytes.size();
  record.hash = checksum(bytes);
  object_.bytes += bytes;
  ++object.frames;
  object.first_content = std::min(object.first_content, record.id);
  object.last_content = std::max(object.last_content, record.id);
  return {};
}

void LeafEditor::save(const LeafRecord& record) {
  const bool needed = record.kept() > 0 || record.fed > options_.feed_after;
  edits_.put(leaf_key(record.id), needed ? encode(record) : "");
  if (!needed) release(record);
}

void LeafEditor::release(const LeafRecord& record) {
  released_bytes_[record.object()] += record.stored_bytes;
}

Result<LeafEditor::NewObject> LeafEditor::finish(std::vector<Container>& retired) {
  names_.save();
  inodes_.save();
  contents_.save();
  std::ranges::sort(fed_slots_, {}, &Slot::ino);
  for (const auto& [id, bytes] : released_bytes_) {
    Container object = TRY(load_container(base_, id));
    object.live_weight -= bytes;
    edits_.put(container_key(id), object.live_weight > 0 ? encode(object) : "");
    if (object.live_weight == 0) retired.push_back(object);
  }
  if (Container& object = object_.record; !object_.bytes.empty()) {
    object.stored_bytes = object.weight = object.live_weight = object_.bytes.size();
    object.seek_table_hash = checksum(object_.bytes);
    edits_.put(container_key(object.id), encode(object));
  }
  return std::move(object_);
}

}  // namespace packfs
