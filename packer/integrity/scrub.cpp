#include "packer/integrity/scrub.h"

#include <algorithm>

#include "base/counters.h"
#include "base/logging.h"
#include "packer/engine/storage/container_check.h"
#include "packer/integrity/healing.h"
#include "packer/integrity/leaf_check.h"

namespace packfs {
namespace {

std::string record_path(const Volume& volume) { return volume.directory().path() + "/scrub"; }

Status edit_record(const Volume& volume, const std::function<void(ScrubRecord&)>& edit) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  ScrubRecord record = TRY(read_scrub_record(volume));
  edit(record);
  const std::string body = encode(record);
  std::string bytes;
  put_fixed(bytes, checksum(body), 8);
  return volume.directory().disk().replace_file(record_path(volume), bytes + body);
}

class PacedObject final : public Readable {
 public:
  PacedObject(std::shared_ptr<const Readable> object, const Progress& progress)
      : object_(std::move(object)), progress_(progress) {}

  const std::string& name() const override { return object_->name(); }
  Result<uint64_t> size() const override { return object_->size(); }
  Result<std::string> read(uint64_t offset, size_t count) const override {
    TRY(progress_("scrubbing", count, 0));
    counters.scrubbed_bytes.add(count);
    return object_->read(offset, count);
  }
  bool mend() const override { return object_->mend(); }

 private:
  const std::shared_ptr<const Readable> object_;
  const Progress& progress_;
};

Status verify_container(Volume& volume, const Container& container, const Progress& progress) {
  const Wrap paced = [&](auto object) { return std::make_shared<PacedObject>(object, progress); };
  if (holds_leaves(container.id)) return check_leaf_object(volume, container, paced);
  const auto object =
      TRY(volume.committed().store().open_uncached(container_format::object_name(container)));
  return check_container(paced(object), container, /*data=*/true);
}

// Containers and leaf objects get their numbers from one counter.
uint64_t number_of(const Container& object) { return object.id & ~kHoldsLeaves; }

Result<std::vector<Container>> objects_by_number(const Volume& volume) {
  auto objects = TRY(all_objects(*volume.state()));
  std::ranges::sort(objects, {}, number_of);
  return objects;
}

// Nothing pins what is being read, so that it was deleted meanwhile is no damage.
Status record_verdict(WritableVolume& volume, const std::string& object, const Status& verdict,
                      ContainerId next) {
  if (verdict.failed_with(ECANCELED)) return verdict;
  const bool damaged = !verdict && (object == DamageNotes::kRemoteTimeline ||
                                    TRY(objects_in_use(*volume.state())).contains(object));
  if (damaged && !verdict.failed_with(kDamaged) && !verdict.failed_with(ENOENT)) return verdict;
  if (damaged) {
    log_error("the scrub found damage: " + verdict.error().message);
    volume.health().notes().add(object, verdict.error().message);
  } else {
    if (verdict) log_debug("scrubbed " + object);
    volume.health().notes().remove(object);
  }
  return edit_record(volume, [&](ScrubRecord& record) { record.next = next; });
}

Status finish_pass(WritableVolume& volume, const ScrubRecord& pass, const Progress& progress) {
  for (const Container& container : TRY(objects_by_number(volume))) {
    const uint64_t number = number_of(container);
    if (number < pass.next || number >= pass.until) continue;
    const Status verdict = verify_container(volume, container, progress);
    if (verdict) log_failure(verify_parity(volume, container));
    TRY(record_verdict(volume, container_format::object_name(container), verdict, number + 1));
  }
  const Timeline::Runs runs = volume.state()->timeline().runs();
  for (const Run::Pointer& run : runs) {
    TRY(record_verdict(volume, run->name(),
                       run->verify([&](auto stage, auto, auto) { return progress(stage, 0, 0); }),
                       pass.until));
    log_failure(verify_parity(volume, run));
  }
  log_failure(volume.mend_small_files());
  if (!volume.url().empty()) {
    const auto lock = TRY(volume.maintainer().take(progress));
    Status verdict = volume.flush(progress);
    if (verdict) verdict = volume.backend().verify_remote_timeline(*volume.state());
    TRY(record_verdict(volume, DamageNotes::kRemoteTimeline, verdict, pass.until));
  }
  log_info(fmt::format("the scrub of {} has ended; damaged objects: {}", volume.directory().path(),
                       volume.health().damage().size()));
  return edit_record(volume, [&](ScrubRecord& record) {
    record.under_way = false;
    record.finished_seconds = volume.now().seconds;
  });
}

}  // namespace

Status scrub_if_due(WritableVolume& volume, const Progress& progress) {
  adopt_scrub_findings(volume);
  const auto interval = static_cast<int64_t>(volume.settings().scrub_interval_seconds);
  if (interval == 0) return {};
  const int64_t now = volume.now().seconds;
  const ScrubRecord last = TRY(read_scrub_record(volume));
  // All was read back when it was written, so the first pass can wait its turn.
  if (last.started_seconds == 0) {
    return edit_record(volume, [&](ScrubRecord& record) { record.started_seconds = now; });
  }
  if (!last.under_way) {
    if (std::abs(now - last.started_seconds) < interval) return {};
    const auto all = TRY(objects_by_number(volume));
    TRY(edit_record(volume, [&](ScrubRecord& record) {
      record.started_seconds = now;
      record.next = 0;
      record.until = all.empty() ? 0 : number_of(all.back()) + 1;
      record.under_way = true;
    }));
  }
  return finish_pass(volume, TRY(read_scrub_record(volume)), progress);
}

// A record that is itself damaged gives way to one whose pass is long overdue.
Result<ScrubRecord> read_scrub_record(const Volume& volume) {
  const auto bytes = volume.directory().disk().read_file(record_path(volume));
  if (bytes.failed_with(ENOENT)) return ScrubRecord();
  const std::string stored = TRY(bytes);
  Decoder in(stored);
  const uint64_t hash = in.fixed(8);
  const std::string_view body = in.rest();
  const auto record = decode<ScrubRecord>(body);
  return record && checksum(body) == hash ? *record : ScrubRecord{.started_seconds = 1};
}

void adopt_scrub_findings(Volume& volume) {
  const auto record = read_scrub_record(volume);
  if (!record || record->findings.empty()) return;
  for (const auto& [object, cause] : record->findings) {
    volume.health().notes().add(
        object.find('/') == std::string::npos ? DamageNotes::kRemoteTimeline : object, cause);
  }
  if (as_writable(volume) != nullptr)
    log_failure(edit_record(volume, [](ScrubRecord& edited) { edited.findings.clear(); }));
}

}  // namespace packfs
