#include "packer/engine/leaves/name_table.h"

#include <algorithm>
#include <bit>

namespace packfs {
namespace {

constexpr uint64_t kNamesPerBucket = 64;
constexpr size_t kFingerprintBytes = 4;

std::string table_key(Ino directory) { return keys::numbered(keys::kNameLeaves, directory); }

std::string bucket_key(Ino directory, uint64_t number) {
  return keys::numbered(table_key(directory), number);
}

uint64_t bucket_for(uint32_t fingerprint, uint64_t buckets) {
  const uint64_t round = std::bit_ceil(buckets);
  const uint64_t number = fingerprint % round;
  return number < buckets ? number : number - round / 2;
}

std::string encode_bucket(std::vector<NameSlot>& slots) {
  std::ranges::sort(slots);
  std::string value;
  LeafId before = 0;
  for (auto slot = slots.begin(); slot != slots.end();) {
    const auto end = std::ranges::upper_bound(slot, slots.end(), slot->leaf, {}, &NameSlot::leaf);
    put_varint(value, slot->leaf - std::exchange(before, slot->leaf));
    put_varint(value, end - slot);
    for (; slot != end; ++slot) put_fixed(value, slot->fingerprint, kFingerprintBytes);
  }
  return value;
}

template <class Visit>
Status walk_bucket(std::string_view value, const Visit& visit) {
  Decoder in(value);
  for (LeafId leaf = 0; !in.rest().empty();) {
    leaf += in.varint();
    for (uint64_t left = in.varint(); left > 0 && in.ok(); --left)
      visit(NameSlot{leaf, static_cast<uint32_t>(in.fixed(kFingerprintBytes))});
  }
  if (!in.ok()) return fail(kDamaged, "a table of names is malformed");
  return {};
}

}  // namespace

uint32_t fingerprint_of(std::string_view name) { return static_cast<uint32_t>(checksum(name)); }

Result<std::vector<NameSlot>> decode_bucket(std::string_view value) {
  std::vector<NameSlot> slots;
  slots.reserve(value.size() / kFingerprintBytes);
  TRY(walk_bucket(value, [&](NameSlot slot) { slots.push_back(slot); }));
  return slots;
}

Result<NameTable> load_name_table(const Table& rows, Ino directory) {
  const auto table = TRY(find_record<NameTable>(rows, table_key(directory))).value_or(NameTable{});
  if (table.buckets == 0 || table.buckets > UINT32_MAX ||
      table.names / kNamesPerBucket > table.buckets)
    return fail(kDamaged, "a table of names is malformed");
  return table;
}

Result<LeafId> leaf_of_name(const Table& rows, Ino directory, std::string_view name) {
  const NameTable table = TRY(load_name_table(rows, directory));
  if (table.names == 0) return 0;
  const uint32_t fingerprint = fingerprint_of(name);
  LeafId found = 0;
  TRY(walk_bucket(
      TRY(rows.get(bucket_key(directory, bucket_for(fingerprint, table.buckets)))),
      [&](NameSlot slot) { found = slot.fingerprint == fingerprint ? slot.leaf : found; }));
  return found;
}

Status scan_names(const Table& rows, Ino directory, const std::function<void(NameSlot)>& visit) {
  return rows.scan(table_key(directory), bucket_key(directory, 0),
                   [&](auto, std::string_view value) -> Result<bool> {
                     TRY(walk_bucket(value, visit));
                     return true;
                   });
}

Result<NameTableEditor::Open*> NameTableEditor::open(Ino directory) {
  auto found = open_.find(directory);
  if (found == open_.end()) {
    const NameTable table = TRY(load_name_table(overlay_, directory));
    found = open_.emplace(directory, Open{directory, table, table.names == 0 ? 0 : table.buckets})
                .first;
  }
  return &found->second;
}

Result<NameTableEditor::Bucket*> NameTableEditor::bucket(Open& open, uint64_t number) {
  const auto [found, added] = open.buckets.try_emplace(number);
  if (added && number < open.stored_buckets)
    found->second = TRY(decode_bucket(TRY(overlay_.get(bucket_key(open.directory, number)))));
  return &found->second;
}

Status NameTableEditor::split_next(Open& open) {
  const uint64_t number = open.table.buckets++;
  Bucket& old = *TRY(bucket(open, number - std::bit_floor(number)));
  const auto moved = std::partition(old.begin(), old.end(), [&](const NameSlot& slot) {
    return bucket_for(slot.fingerprint, open.table.buckets) != number;
  });
  open.buckets[number].assign(moved, old.end());
  old.erase(moved, old.end());
  return {};
}

Result<bool> NameTableEditor::add(Ino directory, const LeafFile& file, LeafId leaf) {
  Open& opened = *TRY(open(directory));
  NameTable& table = opened.table;
  const uint32_t fingerprint = fingerprint_of(file.name);
  Bucket& slots = *TRY(bucket(opened, bucket_for(fingerprint, table.buckets)));
  if (std::ranges::count(slots, fingerprint, &NameSlot::fingerprint) > 0) return false;
  slots.push_back({leaf, fingerprint});
  table.last_cookie = std::max(table.last_cookie, file.cookie);
  if (++table.names > table.buckets * kNamesPerBucket) TRY(split_next(opened));
  return true;
}

Status NameTableEditor::remove(Ino directory, uint32_t fingerprint) {
  Open& opened = *TRY(open(directory));
  opened.table.names -=
      std::erase_if(*TRY(bucket(opened, bucket_for(fingerprint, opened.table.buckets))),
                    [&](const NameSlot& slot) { return slot.fingerprint == fingerprint; });
  return {};
}

void NameTableEditor::save() {
  for (auto& [directory, opened] : open_) {
    overlay_.put(table_key(directory), opened.table.names == 0 ? "" : encode(opened.table));
    for (auto& [number, slots] : opened.buckets) {
      if (!slots.empty() || number < opened.stored_buckets)
        overlay_.put(bucket_key(directory, number), encode_bucket(slots));
    }
  }
  open_.clear();
}

}  // namespace packfs
