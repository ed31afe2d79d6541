#include "packer/engine/leaves/leaf_reader.h"

#include <algorithm>
#include <mutex>

#include "base/descriptor_limit.h"
#include "base/spares.h"
#include "base/text.h"
#include "packer/format/container_format.h"

namespace packfs {
namespace {

constexpr uint64_t kMostOpenLeafObjects = 1024;

// The rest is for containers, the index and the caller.
uint64_t share_of_descriptors() { return descriptor_limit() / 4; }

// Decoding a leaf into memory that the processor still has costs less than finding it in a large
// cache does on average. So few are cached, and their memory goes round.
constexpr uint64_t kMostCachedBytes = 2 * kMiB;

std::shared_ptr<const LeafFiles> share_until_spare(LeafFiles files) {
  return {new LeafFiles(std::move(files)), [](LeafFiles* used) {
            const std::unique_ptr<LeafFiles> owned(used);
            Spares<LeafFiles>::all().give(std::move(*owned));
          }};
}

}  // namespace

LeafReader::LeafReader(ObjectStore& store, DamageNotes& damage, uint64_t cache_bytes,
                       IsInUse is_in_use)
    : store_(store),
      damage_(damage),
      is_in_use_(std::move(is_in_use)),
      objects_(std::min(kMostOpenLeafObjects, share_of_descriptors())),
      leaves_(std::min(cache_bytes, kMostCachedBytes)) {}

Result<LeafReader::Object> LeafReader::open(CommitNumber generation, ContainerId id) {
  if (const auto held = held_.find(id); held != held_.end()) return held->second;
  if (Object cached = objects_.find(id)) return cached;
  const std::string name = container_format::object_name(container_format::Name{generation, id});
  auto object = store_.open(name);
  if (object.failed_with(ENOENT)) {
    return TRY(is_in_use_(id)) ? fail(kDamaged, "it is missing")
                               : fail(ESTALE, "{} was repacked while it was read", name);
  }
  objects_.insert(id, TRY(object), 1);
  return object;
}

Status LeafReader::hold_objects(const Table& rows) {
  auto records = TRY(all_records<Container>(rows, keys::kLeafObjects));
  if (records.size() > share_of_descriptors()) raise_descriptor_limit();
  // The writer merges the smallest first.
  std::ranges::sort(records, {}, &Container::live_weight);
  records.resize(std::min<uint64_t>(records.size(), share_of_descriptors()));
  for (const Container& record : records) {
    const auto object = open(record.generation, record.id);
    if (!object.failed_with(kDamaged)) held_[record.id] = TRY(object);
  }
  return {};
}

Result<LeafFiles> LeafReader::fetch(const Result<Object>& object, const LeafRecord& record) {
  if (record.stored_bytes > kMaxLeafFiles * 1024) return fail(kDamaged, "a leaf is too large");
  const std::string bytes = TRY(mending(*TRY(object), [&]() -> Result<std::string> {
    auto stored = (*object)->read(record.offset, record.stored_bytes);
    if (!stored || checksum(*stored) == record.hash) return stored;
    return fail(kDamaged, "the leaf at byte {} is bad", record.offset);
  }));
  LeafFiles files = TRY(decode_leaf(bytes, Spares<LeafFiles>::all().take()));
  if (record.stamp) record.stamp->apply(files, record.first_cookie);
  if (files.size() != record.files || files.front().cookie != record.first_cookie ||
      files.back().cookie != record.last_cookie) {
    return fail(kDamaged, "the leaf at byte {} is another", record.offset);
  }
  return files;
}

Result<std::shared_ptr<const LeafFiles>> LeafReader::read(const LeafRecord& record) {
  const std::pair place(record.object(), record.offset);
  if (auto cached = leaves_.find(place); cached && cached->size() == record.files) return cached;
  auto fetched = fetch(open(record.generation, record.object()), record);
  if (fetched.failed_with(kDamaged)) {
    const std::string name =
        container_format::object_name(container_format::Name{record.generation, record.object()});
    fetched = fail(kDamaged, "{} is damaged: {}", name, fetched.error().message);
    damage_.add(name, fetched.error().message);
    // A remote store has a second copy. If it does not answer, the leaf is not known to be lost.
    auto other = fetch(store_.open_uncached(name), record);
    if (!other.failed_with(kDamaged) && !other.failed_with(ENOENT)) fetched = std::move(other);
  }
  auto files = share_until_spare(TRY(std::move(fetched)));
  uint64_t bytes = 0;
  for (const LeafFile& file : *files) bytes += sizeof file + file.name.capacity();
  leaves_.insert(place, files, bytes);
  return files;
}

}  // namespace packfs
