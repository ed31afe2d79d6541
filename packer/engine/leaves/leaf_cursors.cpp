#include "packer/engine/leaves/leaf_cursors.h"

#include <algorithm>

#include "packer/engine/leaves/name_table.h"

namespace packfs {
namespace {

class RefusingCursor final : public Cursor {
 public:
  Result<bool> next() override { return fail(ENOTSUP, "leaves do not keep these rows in order"); }
  std::string_view key() const override { return {}; }
  std::string_view value() const override { return {}; }
};

// The rows of leaves under a prefix: those of one file, or the entries of one directory.
class LeafRows {
 public:
  using Row = std::pair<std::string, std::string>;

  LeafRows(const LeafTable& table, std::string_view prefix, std::string_view from, bool one_file)
      : table_(table), prefix_(prefix), from_(from), one_file_(one_file) {}

  // Moves `row` on. A leaf with nothing to give yields a deletion, so that no step takes long.
  Result<bool> next() {
    do {
      if (!TRY(one_file_ ? next_of_file() : next_entry())) return false;
    } while (row.first < from_);
    return true;
  }

  Row row;

 private:
  bool yield(const FileRows& file, RowKind kind) {
    row = {file.key(kind), file.value(kind)};
    return true;
  }

  Result<bool> next_of_file() {
    if (std::exchange(started_, true)) return false;
    const RowSubject subject = *subject_of(prefix_);
    const LeafTable::Place place = TRY(table_.find(subject));
    return place.leaf && yield(place.leaf->rows(place.index), subject.kind);
  }

  Status start() {
    const keys::TreeKey first = keys::parse_tree(from_);
    entries_ = {
        RowKind::kEntry, first.ino, {}, first.number(), prefix_.starts_with(keys::kHistory)};
    const NameTable names = TRY(load_name_table(table_.rows(), first.ino));
    if (names.names > 0 && entries_.number <= names.last_cookie) {
      order_ = table_.rows().seek(keys::numbered(keys::kLeafOrder, first.ino),
                                  leaf_order_key(first.ino, entries_.number));
    }
    return {};
  }

  Result<bool> next_entry() {
    if (!std::exchange(started_, true)) TRY(start());
    while (true) {
      for (; leaf_ && index_ < leaf_->files->size(); ++index_) {
        const FileRows file = leaf_->rows(index_);
        if (!entries_.allows(file.fate) || file.file.cookie < entries_.number) continue;
        ++index_;
        return yield(file, RowKind::kEntry);
      }
      if (!order_ || !TRY(order_->next())) return false;
      if (!order_->value().empty() && !TRY(enter(TRY(decode<LeafId>(order_->value())))))
        return true;
    }
  }

  // Returns false if it has put into `row` what stands for the whole leaf.
  Result<bool> enter(LeafId id) {
    leaf_.reset();
    index_ = 0;
    const auto record = TRY(find_record<LeafRecord>(table_.rows(), leaf_key(id)));
    if (!record || record->directory != entries_.directory)
      return fail(kDamaged, "the record of leaf {} is missing", id);
    row = {key_at(*record, record->last_cookie), ""};
    if ((entries_.in_history ? record->in_history() : record->count(kLive)) == 0) return false;
    const auto leaf = table_.open(*record);
    if (!leaf.failed_with(kDamaged)) {
      leaf_ = TRY(leaf);
      return true;
    }
    const Cookie cookie = TRY(last_free_cookie(*record));
    row = {key_at(*record, cookie),
           stamp(0, encode_entry(
                        {cookie, kUnreadableIno, fmt::format("{}{}", kUnreadablePrefix, id)}))};
    return false;
  }

  std::string key_at(const LeafRecord& record, Cookie cookie) const {
    const std::string key = keys::entry(record.directory, cookie);
    return entries_.in_history
               ? keys::history(key, record.fates.empty() ? 0 : std::ranges::max(record.fates))
               : key;
  }

  // A stored row with the same cookie, now or in history, would hide a damaged leaf's entry.
  Result<Cookie> last_free_cookie(const LeafRecord& record) const {
    Cookie cookie = record.last_cookie;
    for (; cookie > record.first_cookie; --cookie) {
      const std::string key = keys::entry(record.directory, cookie);
      bool taken = !TRY(table_.rows().get(key)).empty();
      TRY(table_.rows().scan(keys::history_prefix(key), [&](auto, auto) {
        taken = true;
        return false;
      }));
      if (!taken) break;
    }
    return cookie;
  }

  const LeafTable& table_;
  const std::string prefix_, from_;
  const bool one_file_;
  bool started_ = false;
  RowSubject entries_;  // from its cookie on
  std::unique_ptr<Cursor> order_;
  std::shared_ptr<const Leaf> leaf_;
  size_t index_ = 0;
};

// Merges stored rows with those of leaves. A row that went into a leaf leaves a deletion behind,
// which must not hide it.
class BothCursor final : public Cursor {
 public:
  BothCursor(const LeafTable& table, std::string_view prefix, std::string_view from, bool one_file)
      : stored_(table.rows().seek(prefix, from)), leaves_(table, prefix, from, one_file) {}

  Result<bool> next() override {
    if (at_stored_) has_stored_ = TRY(stored_->next());
    if (at_leaves_) has_leaves_ = TRY(leaves_.next());
    at_stored_ = has_stored_ && (!has_leaves_ || stored_->key() <= leaves_.row.first);
    at_leaves_ = has_leaves_ && (!has_stored_ || leaves_.row.first <= stored_->key());
    return at_stored_ || at_leaves_;
  }
  std::string_view key() const override { return at_stored_ ? stored_->key() : leaves_.row.first; }
  std::string_view value() const override {
    return at_stored_ && (!at_leaves_ || !stored_->value().empty()) ? stored_->value()
                                                                    : leaves_.row.second;
  }

 private:
  std::unique_ptr<Cursor> stored_;
  LeafRows leaves_;
  bool at_stored_ = true, at_leaves_ = true;
  bool has_stored_ = false, has_leaves_ = false;
};

}  // namespace

std::unique_ptr<Cursor> seek_with_leaves(const LeafTable& table, std::string_view prefix,
                                         std::string_view from) {
  if (const auto subject = subject_of(prefix); subject && subject->kind != RowKind::kContent)
    return std::make_unique<BothCursor>(table, prefix, from, /*one_file=*/true);
  if (!prefix.empty() && !prefix.starts_with(keys::kTree) && !prefix.starts_with(keys::kHistory) &&
      !prefix.starts_with(keys::kContents)) {
    return table.rows().seek(prefix, from);
  }
  const keys::Part part = prefix.size() > 1 ? keys::parse_tree(prefix).part : keys::Part{};
  if (part == keys::Part::kEntry)
    return std::make_unique<BothCursor>(table, prefix, from, /*one_file=*/false);
  if (part == keys::Part{} || part == keys::Part::kName) return std::make_unique<RefusingCursor>();
  return table.rows().seek(prefix, from);
}

}  // namespace packfs
