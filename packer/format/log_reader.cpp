#include "packer/format/log_reader.h"

#include <algorithm>

#include "base/coding.h"
#include "base/logging.h"
#include "base/text.h"

namespace packfs {
namespace {

using log_format::RecordHead;

constexpr uint64_t kUsualHeadsBytes = 384;
constexpr uint64_t kWindowBytes = 256 * kKiB;

}  // namespace

Result<LogReader> LogReader::open(Disk& disk, const std::string& directory,
                                  const log_format::Owner& owner, uint64_t from, OpenMode mode) {
  Segments segments;
  for (const DirectoryEntry& entry : TRY(disk.list(directory))) {
    const auto start = log_format::segment_start(entry.name);
    if (start && *start >= from)
      segments[*start] = TRY(disk.open(directory + "/" + entry.name, mode));
  }
  return LogReader(owner, std::move(segments));
}

Result<std::string> LogReader::read(uint64_t position, uint64_t count) const {
  const auto next = segments_.upper_bound(position);
  if (next == segments_.begin()) return std::string();
  if (next != segments_.end()) count = std::min(count, next->first - position);
  const auto& [start, file] = *std::prev(next);
  return file->read(position - start, count);
}

Result<uint64_t> LogReader::stored_end() const {
  if (segments_.empty()) return 0;
  return segments_.rbegin()->first + TRY(segments_.rbegin()->second->size());
}

Result<std::optional<RecordHead>> LogReader::head_at(uint64_t position,
                                                     std::string_view known) const {
  std::string bytes;
  if (known.size() < log_format::kFixedBytes) known = bytes = TRY(read(position, kUsualHeadsBytes));
  const size_t size = log_format::claimed_head_bytes(known);
  if (size > known.size()) known = bytes = TRY(read(position, size));
  return log_format::decode_head(owner_.store_id, position, known);
}

Result<std::optional<LogReader::Found>> LogReader::search(uint64_t from, uint64_t until) const {
  uint64_t count = 4 * kKiB;
  while (from < until) {
    const std::string window = TRY(read(from, count));
    for (size_t at = window.find(log_format::kMagic); at != std::string::npos && from + at < until;
         at = window.find(log_format::kMagic, at + 1)) {
      if (auto head = TRY(head_at(from + at, std::string_view(window).substr(at)))) {
        const uint64_t position = from + at - (head->second ? head->head_bytes() : 0);
        return std::optional(Found{position, std::move(*head)});
      }
    }
    const auto next = segments_.upper_bound(from);
    if (window.size() == count) {
      from += count - log_format::kMagic.size();
    } else {
      from = next == segments_.end() ? until : next->first;
    }
    count = kWindowBytes;
  }
  return std::optional<Found>();
}

Result<std::optional<RecordHead>> LogReader::record_at(uint64_t position,
                                                       std::string_view known) const {
  if (auto head = TRY(head_at(position, known)); head && !head->second) return head;
  const uint64_t last =
      position + log_format::kFixedBytes + log_format::kMaxChangesBytes + RecordCipher::kAddedBytes;
  auto copy = TRY(search(position + 1, last + 1));
  if (!copy || copy->position != position) return std::optional<RecordHead>();
  return std::optional(std::move(copy->head));
}

Result<std::string> LogReader::checked_data(uint64_t position, const RecordHead& head,
                                            std::string_view known) const {
  const uint64_t skip = 2 * head.head_bytes();
  std::string data = known.size() >= head.record_bytes()
                         ? std::string(known.substr(skip, head.data_bytes))
                         : TRY(read(position + skip, head.data_bytes));
  if (data.size() != head.data_bytes || checksum(data) != head.data_hash) {
    return fail(kDamaged, "the data at position {} of the log is damaged", position);
  }
  return data;
}

Result<std::string> LogReader::read_data(uint64_t position, uint64_t likely_bytes) const {
  // A large record is cheaper to read twice in part than to copy.
  const uint64_t along = likely_bytes <= 32 * kKiB ? likely_bytes : 0;
  const std::string known = TRY(read(position, kUsualHeadsBytes + along));
  const auto head = TRY(record_at(position, known));
  if (!head) return fail(kDamaged, "the record at position {} of the log is damaged", position);
  auto data = checked_data(position, *head, known);
  if (!data || !owner_.cipher) return data;
  auto plain =
      owner_.cipher->unseal(*data, log_format::Owner::context_of_data(position, head->changes));
  if (plain) return std::move(*plain);
  return fail(kDamaged, "the data at position {} of the log is not authentic", position);
}

std::optional<RecordHead> LogReader::unsealed(uint64_t position, RecordHead head) const {
  if (!owner_.cipher) return head;
  auto changes =
      owner_.cipher->unseal(head.changes, log_format::Owner::context_of_changes(position));
  if (!changes) return std::nullopt;
  head.changes = std::move(*changes);
  return head;
}

Result<uint64_t> LogReader::synced_by_records(uint64_t from, uint64_t until) const {
  uint64_t synced = 0;
  while (const auto found = TRY(search(from, until))) {
    synced = std::max(synced, found->head.synced);
    from = found->position + found->head.record_bytes();
  }
  return synced;
}

Result<LogExtent> LogReader::replay(uint64_t from, uint64_t mark, bool skip_damage,
                                    const Visitor& visit) const {
  // Fixed now, so that a reader beside the writer comes to an end.
  const uint64_t until = TRY(stored_end());
  LogExtent extent{.synced = std::max(from, mark), .end = from};
  std::string window;
  std::string_view known;
  while (extent.end < std::max(until, extent.synced)) {
    const uint64_t position = extent.end;
    if (known.size() < kUsualHeadsBytes) known = window = TRY(read(position, kWindowBytes));
    const auto head = TRY(record_at(position, known));
    const auto data = head ? checked_data(position, *head, known) : fail(kDamaged);
    if (!data && !data.failed_with(kDamaged)) return fail(data.error());
    if (!data && position >= extent.synced) {
      extent.synced = std::max(extent.synced, TRY(synced_by_records(position, until)));
      if (position >= extent.synced) break;
      // Look again: a writer beside us may have put the record over the padding that we read.
      known = {};
      continue;
    }
    if (const auto plain = head ? unsealed(position, *head) : std::nullopt) {
      if (!data) log_error(data.error().message);
      TRY(visit(position, *plain));
      extent.synced = std::max(extent.synced, head->synced);
      extent.end += head->record_bytes();
    } else if (skip_damage) {
      const auto next = TRY(search(position + 1, until));
      extent.end = head                                ? position + head->record_bytes()
                   : next && next->position > position ? next->position
                                                       : extent.synced;
      extent.lost_bytes += extent.end - position;
    } else {
      return fail(kDamaged, "the log is damaged or missing at position {}, though synced up to {}",
                  position, extent.synced);
    }
    known.remove_prefix(std::min<uint64_t>(known.size(), extent.end - position));
  }
  return extent;
}

Result<uint64_t> read_log_mark(Disk& disk, const std::string& directory, uint64_t store_id) {
  const auto bytes = disk.read_file(fmt::format("{}/{}", directory, log_format::kMarkName));
  if (!bytes.failed_with(ENOENT)) return log_format::decode_mark(store_id, TRY(bytes));
  const auto entries = disk.list(directory);
  if (entries && !entries->empty()) return 0;
  return fail(kDamaged, "the log in {} is missing", directory);
}

}  // namespace packfs
