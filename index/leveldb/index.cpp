#include "index/leveldb/index.h"

#include <leveldb/cache.h>
#include <leveldb/db.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>

#include "base/text.h"
#include "index/leveldb/encrypted_env.h"
#include "index/leveldb/level_env.h"
#include "index/tree/keys.h"

namespace packfs {
namespace {

constexpr int kBloomBitsPerKey = 8;
constexpr uint64_t kBatchBytes = 256 * kKiB;

leveldb::Slice slice(std::string_view bytes) { return {bytes.data(), bytes.size()}; }
std::string_view view(const leveldb::Slice& bytes) { return {bytes.data(), bytes.size()}; }

Status translate(const leveldb::Status& status) {
  if (status.ok()) return {};
  return fail(status.IsIOError() ? EIO : kDamaged, "index: {}", status.ToString());
}

void add(leveldb::WriteBatch& batch, const Cursor& edit) {
  if (edit.value().empty()) {
    batch.Delete(slice(edit.key()));
  } else {
    batch.Put(slice(edit.key()), slice(edit.value()));
  }
}

class LevelCursor final : public Cursor {
 public:
  LevelCursor(leveldb::Iterator* iterator, std::string_view prefix, std::string_view from)
      : iterator_(iterator), prefix_(prefix) {
    iterator_->Seek(slice(from));
  }

  Result<bool> next() override {
    if (std::exchange(started_, true)) iterator_->Next();
    // An iterator passes over a bad block and stays valid, so ask at every step.
    TRY(translate(iterator_->status()));
    return iterator_->Valid() && key().starts_with(prefix_);
  }

  std::string_view key() const override { return view(iterator_->key()); }
  std::string_view value() const override { return view(iterator_->value()); }

 private:
  std::unique_ptr<leveldb::Iterator> iterator_;
  std::string prefix_;
  bool started_ = false;
};

}  // namespace

struct Index::Level {
  std::unique_ptr<leveldb::Env> env;
  std::unique_ptr<leveldb::Cache> cache;
  std::unique_ptr<const leveldb::FilterPolicy> filter;
  std::unique_ptr<leveldb::DB> db;

  // Ends with the batch in a synced table. LevelDB's own log can lose an earlier batch and keep a
  // later one, so no batch is left in it while the next is written.
  Status write(leveldb::WriteBatch& batch) const {
    TRY(translate(db->Write({}, &batch)));
    batch.Clear();
    const leveldb::Slice before_all_keys;
    db->CompactRange(&before_all_keys, &before_all_keys);
    // Reports a failure of the line above, except one to start a new log. That leaves the batch in
    // the old one, hence the sync.
    leveldb::WriteOptions synced;
    synced.sync = true;
    return translate(db->Write(synced, &batch));
  }
};

class Index::SnapshotTable final : public Table {
 public:
  explicit SnapshotTable(std::shared_ptr<const Index> index)
      : index_(std::move(index)), db_(*index_->level_->db) {
    options_.verify_checksums = true;
    options_.snapshot = db_.GetSnapshot();
  }
  ~SnapshotTable() override { db_.ReleaseSnapshot(options_.snapshot); }

  Result<std::string> get(std::string_view key) const override {
    std::string value;
    const leveldb::Status status = db_.Get(options_, slice(key), &value);
    // A missing table file is NotFound too, but one with a message.
    if (!status.ok() && status.ToString() != "NotFound: ") TRY(translate(status));
    return value;
  }

  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override {
    return std::make_unique<LevelCursor>(db_.NewIterator(options_), prefix, from);
  }

 private:
  std::shared_ptr<const Index> index_;
  leveldb::DB& db_;
  leveldb::ReadOptions options_;
};

Index::Index() : level_(std::make_unique<Level>()) {}
Index::~Index() = default;

Result<std::shared_ptr<Index>> Index::open(Disk& disk, const std::string& directory,
                                           uint64_t cache_bytes,
                                           std::shared_ptr<const RecordCipher> cipher) {
  const std::shared_ptr<Index> index(new Index);
  Level& level = *index->level_;
  level.env = make_level_env(disk);
  if (cipher) level.env = make_encrypted_env(std::move(level.env), std::move(cipher));
  level.cache.reset(leveldb::NewLRUCache(cache_bytes));
  level.filter.reset(leveldb::NewBloomFilterPolicy(kBloomBitsPerKey));

  leveldb::Options options;
  options.create_if_missing = true;
  options.paranoid_checks = true;
  options.env = level.env.get();
  options.block_cache = level.cache.get();
  options.filter_policy = level.filter.get();
  options.write_buffer_size = 64 * kMiB;  // more than a commit: see Level::write
  options.max_file_size = 16 * kMiB;
  options.max_open_files = 128;  // each holds its Bloom filter in memory
  leveldb::DB* db = nullptr;
  TRY(translate(leveldb::DB::Open(options, directory, &db)));
  level.db.reset(db);
  return index;
}

std::shared_ptr<const Table> Index::snapshot() const {
  return std::make_shared<SnapshotTable>(shared_from_this());
}

Status Index::apply(Cursor& edits) {
  leveldb::WriteBatch batch;
  while (TRY(edits.next())) add(batch, edits);
  return level_->write(batch);
}

// The head sorts last and follows a flush of the rest, so an index that has it is whole.
Status Index::apply_many(Cursor& edits) {
  leveldb::WriteBatch batch;
  batch.Delete(slice(keys::kHead));
  TRY(level_->write(batch));
  while (TRY(edits.next())) {
    if (edits.key() == keys::kHead) TRY(level_->write(batch));
    add(batch, edits);
    if (batch.ApproximateSize() < kBatchBytes) continue;
    TRY(translate(level_->db->Write({}, &batch)));
    batch.Clear();
  }
  return level_->write(batch);
}

Status Index::compact(const Progress& progress) {
  constexpr uint64_t kPartBytes = 256 * kMiB;
  std::vector<std::string> bounds{""};
  uint64_t bytes = 0;
  TRY(snapshot()->scan({}, [&](std::string_view key, std::string_view value) -> Result<bool> {
    if ((bytes += key.size() + value.size()) / kPartBytes == bounds.size())
      bounds.emplace_back(key);
    TRY(progress("shrinking the index", 0, 0));
    return true;
  }));
  bounds.emplace_back("\xff");
  for (size_t part = 1; part < bounds.size(); ++part) {
    TRY(progress("shrinking the index", (part - 1) * kPartBytes, bytes));
    const leveldb::Slice from = slice(bounds[part - 1]);
    const leveldb::Slice until = slice(bounds[part]);
    level_->db->CompactRange(&from, &until);
  }
  return {};
}

}  // namespace packfs
