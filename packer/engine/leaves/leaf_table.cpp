#include "packer/engine/leaves/leaf_table.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "base/text.h"
#include "packer/engine/leaves/leaf_cursors.h"
#include "packer/engine/leaves/name_table.h"
#include "packer/engine/leaves/number_map.h"

namespace packfs {
namespace {

std::atomic<uint64_t> tables_made = 0;

// A thread mostly asks for another row of the file that it last asked for, or for the next file.
struct LastLeaf {
  uint64_t table = 0;
  LeafTable::Place place;
};
thread_local LastLeaf last_leaf;

}  // namespace

LeafTable::LeafTable(std::shared_ptr<const Table> rows, std::shared_ptr<LeafReader> reader)
    : rows_(std::move(rows)), reader_(std::move(reader)), serial_(++tables_made) {}

Result<std::shared_ptr<const Leaf>> LeafTable::open(LeafRecord record) const {
  if (!record.fates.empty() && record.fates.size() != record.files)
    return fail(kDamaged, "the record of leaf {} is malformed", record.id);
  auto files = TRY(reader_->read(record));
  last_leaf = {serial_, {std::make_shared<const Leaf>(Leaf{std::move(record), std::move(files)})}};
  return last_leaf.place.leaf;
}

Result<std::shared_ptr<const Leaf>> LeafTable::open(LeafId id) const {
  auto record = TRY(find_record<LeafRecord>(*rows_, leaf_key(id)));
  return record ? open(std::move(*record)) : std::shared_ptr<const Leaf>();
}

LeafTable::Place LeafTable::find_in_last_leaf(const RowSubject& subject) const {
  if (last_leaf.table != serial_) return {};
  Place& place = last_leaf.place;
  const Leaf& leaf = *place.leaf;
  if (subject.kind <= RowKind::kEntry && subject.directory != leaf.record.directory) return {};
  const LeafFiles& files = *leaf.files;
  const auto is_wanted = [&](const LeafFile& file) {
    return subject.is_about(file) && leaf.record.fate(&file - files.data()) != kGone;
  };
  const auto from = files.begin() + static_cast<ptrdiff_t>(place.index);
  auto found = std::find_if(from, files.end(), is_wanted);
  if (found == files.end() && (found = std::find_if(files.begin(), from, is_wanted)) == from)
    return {};
  place.index = found - files.begin();
  return subject.allows(leaf.record.fate(place.index)) ? place : Place{};
}

Result<LeafId> LeafTable::leaf_of(const RowSubject& subject) const {
  if (subject.kind == RowKind::kName) return leaf_of_name(*rows_, subject.directory, subject.name);
  if (subject.kind != RowKind::kEntry) {
    return leaf_of_number(
        *rows_, subject.kind == RowKind::kInode ? keys::kInodeLeaves : keys::kContentLeaves,
        subject.number);
  }
  LeafId id = 0;
  if (subject.number > TRY(load_name_table(*rows_, subject.directory)).last_cookie) return id;
  TRY(rows_->scan(keys::numbered(keys::kLeafOrder, subject.directory),
                  leaf_order_key(subject.directory, subject.number),
                  [&](auto, std::string_view value) -> Result<bool> {
                    id = TRY(decode<LeafId>(value));
                    return false;
                  }));
  return id;
}

Result<LeafTable::Place> LeafTable::find(const RowSubject& subject) const {
  if (Place place = find_in_last_leaf(subject); place.leaf) return place;
  const LeafId id = TRY(leaf_of(subject));
  auto record = id == 0 ? std::nullopt : TRY(find_record<LeafRecord>(*rows_, leaf_key(id)));
  if (!record || (subject.kind == RowKind::kEntry && subject.number < record->first_cookie) ||
      !(record->fates.empty() ? subject.allows(kLive)
                              : std::ranges::any_of(record->fates, [&](Fate fate) {
                                  return subject.allows(fate);
                                }))) {
    return Place{};
  }
  TRY(open(std::move(*record)));
  return find_in_last_leaf(subject);
}

Result<std::string> LeafTable::get_unreadable(const RowSubject& subject) const {
  if (subject.in_history) return std::string();
  if (subject.kind == RowKind::kInode && subject.number == kUnreadableIno) {
    return stamp(0, encode_inode({.ino = kUnreadableIno,
                                  .mode = S_IFREG | 0444,
                                  .links = 1,
                                  .size = 1,
                                  .allocated = 1,
                                  .head = {0, 1, kLostContent}}));
  }
  // Looking up its name fails as opening the leaf does.
  if (subject.name.starts_with(kUnreadablePrefix)) {
    const auto record = TRY(find_record<LeafRecord>(
        *rows_, leaf_key(parse_number(subject.name.substr(kUnreadablePrefix.size())).value_or(0))));
    if (record && record->directory == subject.directory) TRY(open(*record));
  }
  return std::string();
}

Result<std::string> LeafTable::get(std::string_view key) const {
  const auto subject = subject_of(key);
  if (!subject) return rows_->get(key);
  Place place = find_in_last_leaf(*subject);
  if (!place.leaf) {
    if (auto stored = rows_->get(key); !stored || !stored->empty()) return stored;
    place = TRY(find(*subject));
  }
  return place.leaf ? place.leaf->rows(place.index).value(subject->kind) : get_unreadable(*subject);
}

std::unique_ptr<Cursor> LeafTable::seek(std::string_view prefix, std::string_view from) const {
  return seek_with_leaves(*this, prefix, from);
}

Status LeafTable::scan_history(const Wanted& wanted, const RowVisitor& visit) const {
  TRY(rows_->scan(keys::kHistory, [&](auto key, auto value) -> Result<bool> {
    TRY(visit(key, value));
    return true;
  }));
  return rows_->scan(keys::kLeaves, [&](auto, std::string_view value) -> Result<bool> {
    const LeafRecord record = TRY(decode<LeafRecord>(value));
    const auto is_wanted = [&](Fate fate) {
      return fate > kGone && wanted(record.latest_birth(), fate);
    };
    if (std::ranges::none_of(record.fates, is_wanted)) return true;
    const auto opened = open(record);
    if (opened.failed_with(kDamaged)) return true;
    const auto leaf = TRY(opened);
    for (size_t index = 0; index < leaf->files->size(); ++index) {
      const FileRows file = leaf->rows(index);
      for (const RowKind kind : {RowKind::kName, RowKind::kEntry, RowKind::kInode}) {
        if (is_wanted(file.fate)) TRY(visit(file.key(kind), file.value(kind)));
      }
    }
    return true;
  });
}

Status LeafTable::scan_contents(
    ContentId first, ContentId last,
    const std::function<Status(ContentId, const Content&)>& visit) const {
  TRY(rows_->scan(keys::kContents, content_key(first), [&](auto key, auto value) -> Result<bool> {
    const ContentId id = keys::number_after(keys::kContents, key);
    if (id <= last) TRY(visit(id, TRY(decode<Content>(value))));
    return id <= last;
  }));
  std::set<LeafId> ids;
  TRY(rows_->scan(keys::kContentLeaves, number_row_key(keys::kContentLeaves, first),
                  [&](std::string_view key, auto value) -> Result<bool> {
                    if (key > number_row_key(keys::kContentLeaves, last)) return false;
                    const NumberRow row = TRY(decode_number_row(value));
                    std::ranges::unique_copy(row, inserter(ids, ids.end()));
                    return true;
                  }));
  for (const LeafId id : ids) {
    const auto opened = open(id);
    const auto leaf = opened.failed_with(kDamaged) ? nullptr : TRY(opened);
    for (size_t index = 0; leaf && index < leaf->files->size(); ++index) {
      const FileRows each = leaf->rows(index);
      if (each.fate != kGone && each.file.content >= first && each.file.content <= last)
        TRY(visit(each.file.content, each.content()));
    }
  }
  return {};
}

}  // namespace packfs
