#include "index/tree/past_table.h"

#include <utility>

#include "index/tree/keys.h"

namespace packfs {
namespace {

// Gives the keys of the tree and of its history, each with the record that it had at a commit. One
// that had none is given as deleted, so that no step runs on over many records.
class CursorAt final : public Cursor {
 public:
  CursorAt(std::unique_ptr<Cursor> present, std::unique_ptr<Cursor> past, CommitNumber commit)
      : present_(std::move(present)), past_(std::move(past)), commit_(commit) {}

  Result<bool> next() override {
    if (!std::exchange(started_, true)) {
      TRY(step_present());
      TRY(step_past());
    }
    if (!present_ && !past_) return false;
    if (present_ && (!past_ || present_->key() <= version_.tree_key)) {
      key_ = present_->key();
      value_ = was_born(present_->value()) ? present_->value() : "";
      TRY(step_present());
    } else {
      key_ = version_.tree_key;
      value_.clear();
    }
    while (past_ && version_.tree_key == key_) {
      if (version_.ended > commit_ && was_born(past_->value())) value_ = past_->value();
      TRY(step_past());
    }
    return true;
  }
  std::string_view key() const override { return key_; }
  std::string_view value() const override { return value_; }

 private:
  bool was_born(std::string_view value) const {
    return !value.empty() && unstamp(value).born <= commit_;
  }
  Status step_present() {
    if (present_ && !TRY(present_->next())) present_.reset();
    return {};
  }
  Status step_past() {
    if (!TRY(past_->next())) past_.reset();
    if (past_) version_ = keys::parse_history(past_->key());
    return {};
  }

  std::unique_ptr<Cursor> present_, past_;  // null at their ends
  keys::HistoryKey version_;                // where past_ is
  CommitNumber commit_;
  bool started_ = false;
  std::string key_, value_;
};

}  // namespace

Result<std::string> PastTable::get(std::string_view key) const {
  std::string value = TRY(present_->get(key));
  if (is_present_ || (!value.empty() && unstamp(value).born <= commit_)) return value;
  const std::string versions = keys::history_prefix(key);
  CursorAt cursor(nullptr, present_->seek(versions, versions), commit_);
  return TRY(cursor.next()) ? std::string(cursor.value()) : std::string();
}

std::unique_ptr<Cursor> PastTable::seek(std::string_view prefix, std::string_view from) const {
  if (is_present_) return present_->seek(prefix, from);
  auto past = present_->seek(keys::history_prefix(prefix), keys::history_prefix(from));
  return std::make_unique<CursorAt>(present_->seek(prefix, from), std::move(past), commit_);
}

}  // namespace packfs
