#include "packer/replication/remote_store.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/compression.h"
#include "base/logging.h"
#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "packer/format/container_format.h"
#include "packer/format/run_format.h"
#include "packer/objects/cached_store.h"
#include "packer/objects/parity/parity_store.h"
#include "packer/objects/remote/connect.h"

namespace packfs {
namespace {

constexpr uint64_t kRecordVersion = 1;
constexpr uint64_t kIdsInEpoch = uint64_t{1} << 32;
const std::string kWriters = "writers";
const std::string kSettingsFolder = "settings";
const std::array kTimelineFolders{run_format::kFolder,
                                  ParityStore::kFolder + "/" + run_format::kFolder};

std::string record_name(uint64_t number) { return fmt::format("{}/{:010}", kWriters, number); }

std::string in_epoch(uint64_t epoch, const std::string& name) {
  for (const std::string& folder : kTimelineFolders) {
    if (epoch != 1 && name.starts_with(folder))
      return fmt::format("{}-{}{}", folder, epoch, name.substr(folder.size()));
  }
  return name;
}

// Of the objects in a folder that are named by a number, rising.
Result<std::vector<uint64_t>> numbers_in(ObjectStore& store, const std::string& folder) {
  std::vector<uint64_t> numbers;
  for (const DirectoryEntry& object : TRY(store.list(folder))) {
    if (const auto number = parse_number(object.name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

Result<std::string> read_small(ObjectStore& store, const std::string& name) {
  const auto object = TRY(store.open(name));
  return object->read(0, std::min(TRY(object->size()), kMiB));
}

Result<std::string> newest_settings(ObjectStore& store) {
  auto objects = TRY(store.list(kSettingsFolder));
  std::erase_if(objects, [](const auto& object) { return !object.name.ends_with(".conf"); });
  return objects.empty() ? "" : kSettingsFolder + "/" + objects.back().name;
}

class RemoteObject final : public Readable {
 public:
  explicit RemoteObject(std::shared_ptr<const Readable> object) : object_(std::move(object)) {}

  const std::string& name() const override { return object_->name(); }
  Result<uint64_t> size() const override { return object_->size(); }
  // ENOENT would pass for a path that is not in the tree.
  Result<std::string> read(uint64_t offset, size_t count) const override {
    auto bytes = object_->read(offset, count);
    if (!bytes.failed_with(ENOENT)) return bytes;
    return fail(ESTALE, "{} was removed while it was read; try again", name());
  }

 private:
  std::shared_ptr<const Readable> object_;
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> connect_to_url(const std::string& url, std::stop_token stop) {
  return connect_to_store(url, {.stop = std::move(stop)});
}

Result<WriterRecord> RemoteStore::read_record(uint64_t number) const {
  const std::string plain = TRY(decompress(TRY(read_small(*objects_, record_name(number))), kMiB));
  Decoder in(plain);
  if (const uint64_t version = in.varint(); version > kRecordVersion) {
    return fail(ENOTSUP, "{}/{} has version {}; upgrade packfs", url_, record_name(number),
                version);
  }
  return decode<WriterRecord>(in.rest());
}

// It has the epoch of the one before, unless it ended a take-over, which then removed the old one.
Result<WriterRecord> RemoteStore::guess_damaged_record(uint64_t number) const {
  WriterRecord guess = number > 1 ? TRY(read_record(number - 1)) : WriterRecord{};
  const auto has_checkpoint = [&](uint64_t epoch) -> Result<bool> {
    return std::ranges::any_of(TRY(objects_->list(in_epoch(epoch, run_format::kFolder))),
                               [](const auto& object) {
                                 const auto range = run_format::parse_name(object.name);
                                 return range && range->is_checkpoint();
                               });
  };
  if (!TRY(has_checkpoint(guess.epoch)) && TRY(has_checkpoint(guess.number)))
    guess.epoch = guess.number;
  return WriterRecord{number,
                      WriterRecord::Kind::kClaim,
                      0,
                      "a writer whose record is damaged",
                      guess.remote_id,
                      guess.epoch,
                      guess.first_id + 2 * kIdsInEpoch};
}

Result<WriterRecord> RemoteStore::last_writer(const WriterRecord& known) const {
  for (uint64_t missed = 0;;) {
    const std::vector<uint64_t> numbers = TRY(numbers_in(*objects_, kWriters));
    if (numbers.empty()) return WriterRecord{};
    const uint64_t number = numbers.back();
    if (number == known.number) return known;
    auto record = read_record(number);
    if (record.failed_with(kDamaged)) return guess_damaged_record(number);
    // Else its successors have removed it.
    if (!record.failed_with(ENOENT) || std::exchange(missed, number) == number) return record;
  }
}

Status RemoteStore::confirm(const WriterRecord& own) const {
  const WriterRecord last = TRY(last_writer());
  if (last.number == 0) return fail(EIO, "{} has lost its writer records", url_);
  // The number alone could be that of a store made anew in this place.
  if (last.number == own.number && (last.token == own.token || last.token == 0)) return {};
  return fail(kFenced, "{} has been taken over by {}", url_, printable(last.holder));
}

Result<WriterRecord> RemoteStore::succeed(const WriterRecord& last, WriterRecord wanted) const {
  wanted.number = last.number + 1;
  const Status put = put_object(*objects_, record_name(wanted.number),
                                TRY(compress(encode(kRecordVersion) + encode(wanted), 1)));
  if (put.failed_with(EEXIST)) return fail(kFenced, "another writer has just claimed {}", url_);
  TRY(put);
  // The name may have been free only because later writers have removed it.
  TRY(confirm(wanted));
  // One earlier record stays, for the day that the last is damaged.
  if (last.number > 1) log_failure(objects_->remove(record_name(last.number - 1)));
  return wanted;
}

Result<WriterRecord> RemoteStore::claim(const WriterRecord& last, WriterRecord::Kind kind,
                                        uint64_t token, std::string_view purpose) const {
  WriterRecord wanted = last;
  if (last.number == 0) {
    for (const DirectoryEntry& entry : TRY(objects_->list(""))) {
      if (entry.name == "probes" || entry.name == kWriters) continue;
      return fail(ENOTEMPTY,
                  "{} is not a packfs store (it has no writer record) and is not empty (it holds "
                  "'{}'); name a new or empty prefix",
                  url_, printable(entry.name));
    }
    wanted.remote_id = random_number();
  }
  TRY(check_put_if_absent(*objects_));
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  wanted.kind = kind;
  wanted.token = token;
  wanted.holder = fmt::format("process {} on {} ({})", public_pid(), host.data(), purpose);
  return succeed(last, wanted);
}

Status RemoteStore::release(const WriterRecord& own) const {
  WriterRecord released = own;
  released.kind = WriterRecord::Kind::kRelease;
  const auto put = succeed(own, released);
  // Then the next writer is there already.
  return put || put.failed_with(kFenced) ? Status() : fail(put.error());
}

Result<WriterRecord> RemoteStore::begin_epoch(const WriterRecord& own, uint64_t used_id) const {
  WriterRecord wanted = own;
  wanted.epoch = own.number;
  wanted.first_id = std::max(own.first_id, used_id) + kIdsInEpoch;
  wanted = TRY(succeed(own, wanted));
  for (const std::string& folder : kTimelineFolders) {
    const std::string old = in_epoch(own.epoch, folder);
    for (const DirectoryEntry& object : objects_->list(old).value_or(std::vector<DirectoryEntry>()))
      log_failure(objects_->remove(old + "/" + object.name));
  }
  return wanted;
}

Result<std::string> RemoteStore::read_settings() const {
  for (std::string missed;;) {
    const std::string name = TRY(newest_settings(*objects_));
    if (name.empty() && !TRY(objects_->list(kCopiedFolder)).empty()) {
      return fail(
          ENOENT,
          "{} is an unfinished copy of a store; run the same 'packfs copy' again to finish it",
          url_);
    }
    if (name.empty()) return fail(ENOENT, "{} is not a packfs store", url_);
    auto text = read_small(*objects_, name);
    if (!text.failed_with(ENOENT) || std::exchange(missed, name) == name) return text;
  }
}

Status RemoteStore::write_settings(const WriterRecord& own, std::string_view text,
                                   bool even_if_same) const {
  const std::string old = TRY(newest_settings(*objects_));
  if (!even_if_same && !old.empty() && read_small(*objects_, old) == text) return {};
  const auto pieces = split(old, '.');
  const uint64_t serial = pieces.size() == 3 ? parse_number(pieces[1]).value_or(0) : 0;
  const std::string name =
      fmt::format("{}/{:010}.{:010}.conf", kSettingsFolder, own.number, serial + 1);
  TRY(put_object(*objects_, name, text));
  TRY(confirm(own));
  return old.empty() ? Status() : objects_->remove(old);
}

RemoteObjects::RemoteObjects(const RemoteStore& remote, const WriterRecord& record, Disk& disk,
                             const std::string& cache_directory, uint64_t cache_bytes)
    : remote_(remote),
      record_(record),
      direct_(remote.objects_),
      cached_(with_disk_cache(direct_, disk, cache_directory, cache_bytes, record.remote_id)),
      epoch_(record.epoch) {}

Result<std::unique_ptr<Upload>> RemoteObjects::create(const std::string& name) {
  return cached_->create(in_epoch(epoch_, name));
}

Result<std::shared_ptr<const Readable>> RemoteObjects::open(const std::string& name) {
  auto object = cached_->open(in_epoch(epoch_, name));
  // The timeline of an epoch that is over goes on naming what a later writer has removed.
  if (object.failed_with(ENOENT) && name.starts_with(container_format::kLeafFolder) &&
      TRY(remote_.last_writer(record_)).epoch > epoch_) {
    return fail(ESTALE, "{} was removed after a take-over; try again", name);
  }
  return std::make_shared<const RemoteObject>(TRY(std::move(object)));
}

Result<std::shared_ptr<const Readable>> RemoteObjects::open_uncached(const std::string& name) {
  return std::make_shared<const RemoteObject>(TRY(direct_->open(in_epoch(epoch_, name))));
}

Result<std::vector<DirectoryEntry>> RemoteObjects::list(const std::string& folder) {
  return direct_->list(in_epoch(epoch_, folder));
}

Status RemoteObjects::remove(const std::string& name) {
  return cached_->remove(in_epoch(epoch_, name));
}

Status RemoteObjects::remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) {
  return direct_->remove_unfinished(in_epoch(epoch_, folder), chooses);
}

}  // namespace packfs
