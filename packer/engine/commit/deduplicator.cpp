#include "packer/engine/commit/deduplicator.h"

#include <cstring>

#include "packer/format/tar_header.h"

namespace packfs {

Deduplicator::Deduplicator(CommittedState& committed, Dedupe reach)
    : committed_(committed), reach_(reach), reader_(committed, 16 * kMiB, /*decode_ahead=*/false) {}

// An erasure may have rewritten the packer's own containers, which must then be let go.
Status Deduplicator::follow(const State::Pointer& state) {
  if (followed_.lock() == state) return {};
  std::string erasure = TRY(state->get(keys::kErasure));
  is_erasing_ = TRY(load_erasure(*state)).stage == Erasure::Stage::kSearching;
  followed_ = state;
  if (std::exchange(erasure_, erasure) == erasure) return {};
  own_.clear();
  newer_.clear();
  older_.clear();
  return {};
}

Deduplicator::Digest Deduplicator::key_of(const std::string& digest) {
  Digest key;
  std::memcpy(key.data(), digest.data(), sizeof key);
  return key;
}

std::optional<Deduplicator::Original> Deduplicator::find(std::string_view bytes,
                                                         const std::string& digest,
                                                         ContainerId under_way,
                                                         std::map<ContainerId, Lender>& lenders) {
  const State::Pointer state = committed_.state();
  if (!follow(state)) return std::nullopt;
  std::optional<Original> original;
  for (const Originals* known : {&older_, &newer_}) {
    if (const auto found = known->find(key_of(digest)); found != known->end())
      original = found->second;
  }
  if (!original) original = find_committed(*state, bytes);
  if (!original || original->container == under_way || lenders.contains(original->container))
    return original;
  auto found = lender(*state, original->container);
  if (!found) return std::nullopt;
  lenders[original->container] = std::move(*found);
  return original;
}

std::optional<Deduplicator::Original> Deduplicator::find_committed(const State& state,
                                                                   std::string_view bytes) {
  const std::string_view start = bytes.substr(0, kMaxContentBytes);
  const uint64_t hash = checksum(start);
  for (const ContentId id : committed_.content_index().find(hash)) {
    const auto first = load_content(state, id);
    if (!first || first->size != start.size() || first->hash != hash ||
        ((reach_ == Dedupe::kWithinOwn || is_erasing_) && !own_.contains(first->container)))
      continue;
    const auto same = is_member_with(state, *first, bytes);
    // A server that does not answer must not hold packing up again.
    if (!same && !same.failed_with(kDamaged)) reach_ = Dedupe::kWithinOwn;
    if (same.value_or(false)) return Original{first->container, first->offset};
  }
  return std::nullopt;
}

// Without packfs, a copy can be made only from a whole member.
Result<bool> Deduplicator::is_member_with(const State& state, const Content& first,
                                          std::string_view bytes) {
  if (first.offset < kTarBlockBytes) return false;
  const auto header = TRY(decode_tar_header([&](uint64_t count) -> Result<std::string> {
    if (count != kTarBlockBytes) return fail(kDamaged);
    return reader_.read_stream(state, first.container, first.offset - count, count);
  }));
  return header && header->size == bytes.size() &&
         TRY(reader_.read_stream(state, first.container, first.offset, bytes.size())) == bytes;
}

Result<Lender> Deduplicator::lender(const State& state, ContainerId id) {
  if (const auto own = own_.find(id); own != own_.end()) return own->second;
  Container record = TRY(load_container(state, id));
  record.live_weight = record.history_weight = 0;
  return Lender{record, committed_.pins().pin({record.generation, id}), erasure_};
}

void Deduplicator::remember(const std::string& digest, Original original) {
  constexpr size_t kMostInGeneration = 200'000;
  if (newer_.size() == kMostInGeneration) older_ = std::exchange(newer_, {});
  newer_[key_of(digest)] = original;
}

void Deduplicator::remember(const Container& ended, Pins::Pin pin) {
  own_[ended.id] = {ended, std::move(pin), erasure_};
}

}  // namespace packfs
