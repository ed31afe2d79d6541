#include "index/tree/past_table.h"

#include "index/tree/keys.h"

namespace packfs {
namespace {

// Keeps the records that were current at a commit, under their keys in the tree.
class CursorAt final : public Cursor {
 public:
  CursorAt(std::unique_ptr<Cursor> records, CommitNumber commit)
      : records_(std::move(records)), commit_(commit) {}

  Result<bool> next() override {
    while (TRY(records_->next())) {
      if (value().empty() || unstamp(value()).born > commit_) continue;
      if (records_->key().starts_with(keys::kTree)) {
        key_ = records_->key();
        return true;
      }
      keys::HistoryKey past = keys::parse_history(records_->key());
      if (past.ended > commit_) {
        key_ = std::move(past.tree_key);
        return true;
      }
    }
    return false;
  }

  std::string_view key() const override { return key_; }
  std::string_view value() const override { return records_->value(); }

 private:
  std::unique_ptr<Cursor> records_;
  CommitNumber commit_;
  std::string key_;
};

}  // namespace

Result<std::string> PastTable::get(std::string_view key) const {
  std::string value = TRY(present_->get(key));
  if (is_present_ || (!value.empty() && unstamp(value).born <= commit_)) return value;
  const std::string versions = keys::history_prefix(key);
  CursorAt cursor(present_->seek(versions, versions), commit_);
  return TRY(cursor.next()) ? std::string(cursor.value()) : std::string();
}

std::unique_ptr<Cursor> PastTable::seek(std::string_view prefix, std::string_view from) const {
  if (is_present_) return present_->seek(prefix, from);
  auto past = present_->seek(keys::history_prefix(prefix), keys::history_prefix(from));
  return merge_cursors(std::make_unique<CursorAt>(present_->seek(prefix, from), commit_),
                       std::make_unique<CursorAt>(std::move(past), commit_));
}

}  // namespace packfs
