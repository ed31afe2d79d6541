#include "packer/engine/storage/run.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "index/tree/keys.h"

namespace packfs {
namespace {

using run_format::Summary;

constexpr uint64_t kBlockBytes = 32 * kKiB;

template <class T>
Result<T> naming(const Readable& object, Result<T> result) {
  if (!result.failed_with(kDamaged)) return result;
  return fail(kDamaged, "{} is damaged: {}", object.name(), result.error().message);
}

Result<Summary> decode_trailer(const Readable& object, run_format::Range range) {
  const uint64_t size = TRY(object.size());
  if (size < run_format::kFooterBytes) return fail(kDamaged, "its end is missing");
  const uint64_t footer = size - run_format::kFooterBytes;
  const uint64_t length =
      TRY(run_format::decode_footer(TRY(object.read_exactly(footer, run_format::kFooterBytes))));
  if (length > footer) return fail(kDamaged, "its footer is bad");
  Summary summary =
      TRY(run_format::decode_summary(TRY(object.read_exactly(footer - length, length))));
  const bool within = std::ranges::all_of(summary.blocks, [&](const auto& place) {
    return place.offset <= footer && place.stored_bytes <= footer - place.offset;
  });
  if (summary.identity.range != range || !within) return fail(kDamaged, "it holds other commits");
  return summary;
}

Result<Summary> read_summary(const Readable& object, run_format::Range range) {
  return naming(object, mending(object, [&] { return decode_trailer(object, range); }));
}

}  // namespace

class Run::RunCursor final : public Cursor {
 public:
  RunCursor(const Run& run, std::string_view prefix, std::string_view from)
      : run_(run), prefix_(prefix), from_(from), next_block_(run.block_for(from)) {}

  Result<bool> next() override {
    if (!block_ || ++index_ == block_->size()) {
      if (next_block_ == run_.summary_.blocks.size()) return false;
      block_ = TRY(run_.block(next_block_++));
      index_ = block_->lower_bound(from_);
    }
    return index_ < block_->size() && key().starts_with(prefix_);
  }

  std::string_view key() const override { return block_->key(index_); }
  std::string_view value() const override { return block_->value(index_); }

 private:
  const Run& run_;
  std::string prefix_, from_;
  size_t next_block_;
  std::shared_ptr<const run_format::Block> block_;
  size_t index_ = 0;
};

Result<Run::Pointer> Run::open(ObjectStore& store, run_format::Range range,
                               std::shared_ptr<RunCache> cache) {
  static std::atomic<uint64_t> next_cache_id = 0;
  const std::shared_ptr<Run> run(new Run);
  run->cache_ = std::move(cache);
  run->cache_id_ = next_cache_id++;
  Result<Summary> summary = fail(ENOENT);
  std::optional<Error> damage;
  for (const std::string& name : run_format::object_names(range)) {
    const auto object = store.open(name);
    if (object) run->copies_.push_back(*object);
    if (summary || (!object && !run->copies_.empty())) continue;
    summary = object ? read_summary(**object, range) : fail(object.error());
    if (summary.failed_with(kDamaged)) damage = summary.error();
  }
  run->summary_ = TRY(std::move(summary));
  if (damage) run->note_damage(*damage);
  return run;
}

Result<Run::Pointer> Run::write(ObjectStore& store, const run_format::Identity& identity,
                                Cursor& edits, std::shared_ptr<RunCache> cache,
                                const Progress& progress) {
  std::vector<std::unique_ptr<Upload>> uploads;
  for (const std::string& name : run_format::object_names(identity.range)) {
    uploads.push_back(TRY(store.create(name)));
  }
  Summary summary{.identity = identity};
  run_format::BlockBuilder block;
  uint64_t offset = 0;
  for (bool more = true; more;) {
    more = TRY(edits.next());
    if (more && !(edits.value().empty() && identity.range.is_checkpoint())) {
      block.add(edits.key(), edits.value());
      summary.has_leaves = summary.has_leaves || edits.key().starts_with(keys::kLeaves);
      ++summary.records;
      summary.deletions += edits.value().empty() ? 1 : 0;
    }
    if (block.plain_bytes() < (more ? kBlockBytes : 1)) continue;
    const std::string frame = TRY(block.finish());
    for (const auto& upload : uploads) TRY(upload->append(frame));
    summary.blocks.push_back({block.last_key(), offset, frame.size()});
    offset += frame.size();
    TRY(progress("writing the timeline", offset, 0));
    block = {};
  }
  const std::string trailer = TRY(run_format::encode_trailer(summary));
  for (const auto& upload : uploads) {
    TRY(upload->append(trailer));
    TRY(upload->finish());
  }
  Pointer run = TRY(open(store, identity.range, std::move(cache)));
  TRY(run->verify(progress));
  return run;
}

void Run::note_damage(const Error& error) const {
  if (cache_->damage) cache_->damage->add(name(), error.message);
}

size_t Run::block_for(std::string_view key) const {
  const auto before = [&](const Summary::BlockPlace& place) { return place.last_key < key; };
  return static_cast<size_t>(std::ranges::partition_point(summary_.blocks, before) -
                             summary_.blocks.begin());
}

Result<run_format::Block> Run::read_block(const Readable& copy, size_t index) const {
  const Summary::BlockPlace& place = summary_.blocks[index];
  const auto read = [&]() -> Result<run_format::Block> {
    auto block =
        run_format::Block::decode(TRY(copy.read_exactly(place.offset, place.stored_bytes)));
    if (!block || block->key(block->size() - 1) == place.last_key) return block;
    return fail(kDamaged, "a block is out of place");
  };
  return naming(copy, mending(copy, read));
}

Result<std::shared_ptr<const run_format::Block>> Run::block(size_t index) const {
  if (auto cached = cache_->blocks.find({cache_id_, index})) return cached;
  auto read = read_block(*copies_.front(), index);
  if (read.failed_with(kDamaged)) note_damage(read.error());
  if (!read && copies_.size() > 1) read = read_block(*copies_.back(), index);
  const auto block = std::make_shared<const run_format::Block>(TRY(std::move(read)));
  cache_->blocks.insert({cache_id_, index}, block, block->memory_bytes());
  return block;
}

Result<std::optional<std::string>> Run::find(std::string_view key) const {
  const size_t index = block_for(key);
  if (index == summary_.blocks.size()) return std::optional<std::string>();
  const auto found = TRY(block(index));
  const size_t at = found->lower_bound(key);
  if (at == found->size() || found->key(at) != key) return std::optional<std::string>();
  return std::optional<std::string>(found->value(at));
}

std::unique_ptr<Cursor> Run::seek(std::string_view prefix, std::string_view from) const {
  return std::make_unique<RunCursor>(*this, prefix, from);
}

Status Run::verify_copy(const Readable& copy, const Progress& progress) const {
  TRY(read_summary(copy, range()));
  for (size_t index = 0; index < summary_.blocks.size(); ++index) {
    TRY(progress("reading the timeline", summary_.blocks[index].offset, 0));
    TRY(read_block(copy, index));
  }
  return {};
}

Status Run::verify(const Progress& progress) const {
  for (const auto& copy : copies_) TRY(verify_copy(*copy, progress));
  return {};
}

Status Run::copy_to(ObjectStore& store, const std::string& name) const {
  // That of the same name if it can be, as an encrypted one then keeps its bytes.
  const Readable* chosen = copies_.front().get();
  const Readable* other = copies_.back().get();
  if (name != this->name()) std::swap(chosen, other);
  if (!verify_copy(*chosen)) TRY(verify_copy(*(chosen = other)));
  return store.copy_in(*chosen, name);
}

Status Run::complete(ObjectStore& store) const {
  for (const std::string& name : run_format::object_names(range())) {
    if (store.open(name).failed_with(ENOENT)) TRY(copy_to(store, name));
  }
  return {};
}

}  // namespace packfs
