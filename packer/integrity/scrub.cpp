#include "packer/integrity/scrub.h"

#include <algorithm>

#include "base/counters.h"
#include "base/logging.h"
#include "packer/replication/mirror.h"

namespace packfs {
namespace {

const std::string kRemoteTimeline = "the remote timeline";

std::string record_path(const Volume& volume) { return volume.directory().path() + "/scrub"; }

// A record that is itself damaged gives way to one whose pass is long overdue.
Result<ScrubRecord> load_record(const Volume& volume) {
  const auto bytes = volume.directory().disk().read_file(record_path(volume));
  if (bytes.failed_with(ENOENT)) return ScrubRecord();
  const std::string stored = TRY(bytes);
  Decoder in(stored);
  const uint64_t hash = in.fixed(8);
  const std::string_view body = in.rest();
  const auto record = decode<ScrubRecord>(body);
  return record && checksum(body) == hash ? *record : ScrubRecord{.started_seconds = 1};
}

Status edit_record(const Volume& volume, const std::function<void(ScrubRecord&)>& edit) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  ScrubRecord record = TRY(load_record(volume));
  edit(record);
  const std::string body = encode(record);
  std::string bytes;
  put_fixed(bytes, checksum(body), 8);
  return volume.directory().disk().replace_file(record_path(volume), bytes + body);
}

std::string object_of(const Run& run) { return run_format::object_names(run.range()).front(); }

Result<std::set<std::string>> objects_in_use(Volume& volume) {
  const State::Pointer state = volume.catalog().state();
  std::set<std::string> names{kRemoteTimeline};
  for (const Run::Pointer& run : state->timeline().runs()) names.insert(object_of(*run));
  for (const Container& container : TRY(all_records<Container>(*state, keys::kContainers))) {
    names.insert(container_format::object_name(container));
  }
  return names;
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

 private:
  const std::shared_ptr<const Readable> object_;
  const Progress& progress_;
};

Status verify_container(ObjectStore& store, const Container& container, const Progress& progress) {
  const auto object = TRY(store.open_uncached(container_format::object_name(container)));
  return check_container(std::make_shared<PacedObject>(object, progress), container, /*data=*/true);
}

// Nothing pins what is being read, so that it was deleted meanwhile is no damage.
Status record_verdict(Volume& volume, const std::string& object, const Status& verdict,
                      ContainerId next) {
  if (verdict.failed_with(ECANCELED)) return verdict;
  const bool damaged = !verdict && TRY(objects_in_use(volume)).contains(object);
  if (damaged && !verdict.failed_with(kDamaged) && !verdict.failed_with(ENOENT)) return verdict;
  if (damaged) log_error("the scrub found damage: " + verdict.error().message);
  if (verdict) log_debug("scrubbed " + object);
  return edit_record(volume, [&](ScrubRecord& record) {
    std::erase_if(record.findings, [&](const auto& finding) { return finding.object == object; });
    if (damaged) record.findings.push_back({object, verdict.error().message});
    record.next = next;
  });
}

Status finish_pass(Volume& volume, const ScrubRecord& pass, const Progress& progress) {
  const auto containers = TRY(all_records<Container>(*volume.catalog().state(), keys::kContainers));
  for (const Container& container : containers) {
    if (container.id < pass.next || container.id >= pass.until) continue;
    const Status verdict = verify_container(volume.catalog().store(), container, progress);
    TRY(record_verdict(volume, container_format::object_name(container), verdict,
                       container.id + 1));
  }
  const Timeline::Runs runs = volume.catalog().state()->timeline().runs();
  for (const Run::Pointer& run : runs) {
    TRY(progress("scrubbing", 0, 0));
    TRY(record_verdict(volume, object_of(*run), run->verify(), pass.until));
  }
  if (!volume.url().empty()) {
    const auto turn = TRY(take_turn(volume, progress));
    TRY(record_verdict(volume, kRemoteTimeline, volume.check_remote_timeline(), pass.until));
  }
  const auto findings = TRY(read_scrub_record(volume)).findings;
  log_info(fmt::format("the scrub of {} has ended; damaged objects: {}", volume.directory().path(),
                       findings.size()));
  const std::set<std::string> in_use = TRY(objects_in_use(volume));
  return edit_record(volume, [&](ScrubRecord& record) {
    std::erase_if(record.findings, [&](auto& finding) { return !in_use.contains(finding.object); });
    record.under_way = false;
    record.finished_seconds = volume.now().seconds;
  });
}

}  // namespace

std::vector<std::string> ScrubRecord::problems() const {
  if (findings.empty()) return {};
  const std::string more =
      findings.size() > 1 ? fmt::format(", and in {} more", findings.size() - 1) : "";
  return {fmt::format("the scrub found damage ({}){}; 'packfs check --data' names the files",
                      findings.front().cause, more)};
}

Status scrub_if_due(Volume& volume, const Progress& progress) {
  const auto interval = static_cast<int64_t>(volume.settings().scrub_interval_seconds);
  if (interval == 0) return {};
  const int64_t now = volume.now().seconds;
  const ScrubRecord last = TRY(load_record(volume));
  // All was read back when it was written, so the first pass can wait its turn.
  if (last.started_seconds == 0) {
    return edit_record(volume, [&](ScrubRecord& record) { record.started_seconds = now; });
  }
  if (!last.under_way) {
    if (std::abs(now - last.started_seconds) < interval) return {};
    const auto all = TRY(all_records<Container>(*volume.catalog().state(), keys::kContainers));
    TRY(edit_record(volume, [&](ScrubRecord& record) {
      record.started_seconds = now;
      record.next = 0;
      record.until = all.empty() ? 0 : all.back().id + 1;
      record.under_way = true;
    }));
  }
  return finish_pass(volume, TRY(load_record(volume)), progress);
}

Result<ScrubRecord> read_scrub_record(Volume& volume) {
  ScrubRecord record = TRY(load_record(volume));
  if (record.findings.empty()) return record;
  const std::set<std::string> in_use = TRY(objects_in_use(volume));
  std::erase_if(record.findings, [&](auto& finding) { return !in_use.contains(finding.object); });
  return record;
}

Status forget_scrub_findings(Volume& volume) {
  if (volume.read_only() || TRY(load_record(volume)).findings.empty()) return {};
  return edit_record(volume, [](ScrubRecord& record) { record.findings.clear(); });
}

}  // namespace packfs
