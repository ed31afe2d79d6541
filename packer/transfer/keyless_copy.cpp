#include "packer/transfer/keyless_copy.h"

#include <algorithm>
#include <set>

#include "packer/engine/storage/object_listing.h"
#include "packer/objects/encryption/encrypted_store.h"
#include "packer/replication/open.h"
#include "packer/transfer/replica.h"

namespace packfs {
namespace {

using Sizes = std::map<std::string, uint64_t>;  // by name

// In the order of their last commits.
Result<Sizes> list_runs(ObjectStore& store) {
  Sizes runs;
  for (const DirectoryEntry& entry : TRY(store.list(run_format::kFolder))) {
    if (run_format::parse_name(entry.name))
      runs[run_format::kFolder + "/" + entry.name] = entry.size;
  }
  return runs;
}

CommitNumber last_commit_of(const Sizes& runs) {
  return runs.empty() ? 0 : run_format::parse_name(base_name(runs.rbegin()->first))->last;
}

bool reach_checkpoint(const Sizes& runs) {
  std::set<CommitNumber> reached;
  for (const auto& [name, bytes] : runs) {
    const run_format::Range range = *run_format::parse_name(base_name(name));
    if (range.is_checkpoint() || reached.contains(range.first - 1)) reached.insert(range.last);
  }
  return reached.contains(last_commit_of(runs));
}

Result<bool> were_written_apart(const Readable& first, const Readable& second) {
  return age::were_written_apart(TRY(first.read(0, kEncryptedStartBytes)),
                                 TRY(second.read(0, kEncryptedStartBytes)));
}

Result<bool> start_alike(const Readable& first, const Readable& second, uint64_t bytes) {
  constexpr uint64_t kPieceBytes = 4 * kMiB;
  const uint64_t size = TRY(first.size());
  if (size != TRY(second.size())) return false;
  bytes = std::min(bytes, size);
  for (uint64_t at = 0; at < bytes; at += kPieceBytes) {
    const uint64_t count = std::min(kPieceBytes, bytes - at);
    if (TRY(first.read(at, count)) != TRY(second.read(at, count))) return false;
  }
  return true;
}

class KeylessCopier {
 public:
  KeylessCopier(ParityStore& source, const std::string& name, Replica& destination, bool verify,
                const Progress& progress, CopyReport& report)
      : source_(source),
        name_(name),
        destination_(destination),
        verify_(verify),
        progress_(progress),
        report_(report) {}

  // `runs` were the source's both before and after `objects` were listed, so they need no other.
  Status run(const ReplicaPlan& plan, uint64_t store_id, const Sizes& runs,
             const std::vector<ListedObject>& objects) {
    const Sizes their_runs = TRY(list_runs(store_));
    const CommitNumber their_last = last_commit_of(their_runs);
    if (!TRY(their_runs.empty() ? destination_.begin(store_id) : is_earlier_copy(runs, their_runs)))
      return copy_has_diverged(name_);
    TRY(remove_unfinished_objects(store_, {}));
    TRY(store_.remove_unfinished(run_format::kFolder, any_upload));

    Sizes others;
    for (const auto& [name, bytes] : TRY(list_objects(store_)))
      others[container_format::object_name(name)] = bytes;
    TRY(check_newest_shared(objects, others, their_last));
    uint64_t used_id = 0;
    for (const auto& [parsed, bytes] : objects) {
      const std::string name = container_format::object_name(parsed);
      used_id = std::max(used_id, counter_after(parsed.id));
      const auto there = others.extract(name);
      // A newer one may be a leftover, whose name has been used again since.
      if (there && there.mapped() == bytes && parsed.generation < their_last && !verify_) continue;
      if (TRY(send(name)) && !holds_leaves(parsed.id)) ++report_.containers;
    }

    report_.commit = last_commit_of(runs);
    report_.kept = others.size();
    const std::vector<std::string> old_marks = TRY(destination_.mark(report_.commit, 0));
    TRY(destination_.commit(plan, used_id, [&](bool) -> Result<std::vector<std::string>> {
      for (const auto& [name, bytes] : runs) TRY(send(name));
      return {};
    }));
    TRY(destination_.confirm());
    for (const std::string& name : old_marks) TRY(store_.remove(name));
    return destination_.drop_erased();
  }

 private:
  Result<bool> is_same_object(const std::string& name) {
    bool same = false;
    TRY(with_right_bytes(source_, name, [&](const Readable& ours) {
      return with_right_bytes(store_, name, [&](const Readable& theirs) -> Status {
        same = TRY(start_alike(ours, theirs, kEncryptedStartBytes));
        return {};
      });
    }));
    return same;
  }

  // Each object starts with random bytes, so two stores that have gone their own ways differ there.
  // Parity is asked only if they seem to, as it reads all of an object.
  Result<bool> is_shared(const std::string& name) {
    if (TRY(start_alike(*TRY(source_.open_uncached(name)), *TRY(store_.open_uncached(name)),
                        kEncryptedStartBytes)))
      return true;
    const auto same = is_same_object(name);
    return same.failed_with(kDamaged) ? Result<bool>(verify_) : same;
  }

  Result<bool> is_earlier_copy(const Sizes& runs, const Sizes& their_runs) {
    const CommitNumber their_last = last_commit_of(their_runs);
    const auto marks = TRY(store_.list(kCopiedFolder));
    if (their_last > last_commit_of(runs) ||
        std::ranges::none_of(marks, [&](const DirectoryEntry& mark) {
          const auto commit = parse_number(mark.name.substr(0, mark.name.find('-')));
          return commit && *commit >= their_last;
        }))
      return false;
    for (const auto& [name, bytes] : their_runs) {
      if (runs.contains(name) && !TRY(is_shared(name))) return false;
    }
    return true;
  }

  Status check_newest_shared(const std::vector<ListedObject>& objects, const Sizes& theirs,
                             CommitNumber their_last) {
    const ListedObject* newest = nullptr;
    for (const ListedObject& each : objects) {
      if (each.name.generation < their_last &&
          theirs.contains(container_format::object_name(each.name)) &&
          (newest == nullptr || newest->name.generation < each.name.generation))
        newest = &each;
    }
    if (newest == nullptr || TRY(is_shared(container_format::object_name(newest->name)))) return {};
    return copy_has_diverged(name_);
  }

  static Status with_right_bytes(ParityStore& store, const std::string& name,
                                 const std::function<Status(const Readable&)>& use) {
    const auto wrong_bytes = store.percent() > 0 ? store.heal(name, use) : 0;
    if (!wrong_bytes.failed_with(ENODATA) && TRY(wrong_bytes) > 0) return {};
    return use(*TRY(store.open_uncached(name)));
  }

  bool is_vouched_for(const std::string& name) {
    return source_.percent() > 0 && source_.heal(name, [](const Readable&) { return Status(); });
  }

  // Returns whether the copy lacked it.
  Result<bool> send(const std::string& name) {
    TRY(progress_("copying", report_.bytes, 0));
    const auto there = store_.open_uncached(name);
    if (!there.failed_with(ENOENT) && TRY(there) && !verify_ &&
        TRY(start_alike(*TRY(source_.open_uncached(name)), **there, kEncryptedStartBytes)))
      return false;
    bool sent = false;
    const Status done = with_right_bytes(source_, name, [&](const Readable& right) -> Status {
      if (there && TRY(start_alike(right, **there, UINT64_MAX))) return {};
      if (there && !TRY(were_written_apart(right, **there)) && !is_vouched_for(name))
        return fail(kDamaged, "{} differs from its copy, and it takes a key to tell which is right",
                    name);
      if (there) TRY(take_back(name));
      TRY(store_.copy_in(right, name));
      sent = true;
      report_.bytes += TRY(right.size());
      if (TRY(start_alike(right, *TRY(store_.open_uncached(name)), UINT64_MAX))) return {};
      TRY(take_back(name));
      return fail(EIO, "{} does not give {} back as it was sent", name_, name);
    });
    if (done.failed_with(kDamaged))
      return fail(kDamaged, "{}; run 'packfs repair' on the source first", done.error().message);
    TRY(done);
    return sent;
  }

  Status take_back(const std::string& name) {
    TRY(destination_.confirm());
    return store_.remove(name);
  }

  ParityStore& source_;
  const std::string& name_;
  Replica& destination_;
  ParityStore& store_ = destination_.as_stored();
  const bool verify_;
  const Progress& progress_;
  CopyReport& report_;
};

Status check_needs_no_key(const GuardedStore& source, const std::string& destination,
                          const VolumeOptions& options) {
  const Backend& backend = *source.backend;
  if (backend.has_log() && (!backend.url().empty() || TRY(backend.directory().log_has_bytes())))
    return fail(ENOKEY, "{} has changes that are not committed or sent, so copying it takes a key",
                backend.name());
  const auto earlier = open_without_key(destination, {.disk = options.disk});
  if (!earlier) return earlier.failed_with(ENOENT) ? Status() : fail(earlier.error());
  if (earlier->file.store_id != source.file.store_id) return copy_has_diverged(destination);
  if (earlier->file.key_id == source.file.key_id) return {};
  return fail(ENOKEY,
              "{} is not encrypted with the source's key, so copying to it takes a key for each",
              destination);
}

}  // namespace

Result<CopyReport> copy_without_key(const std::string& source, const std::string& destination,
                                    bool verify, const VolumeOptions& options,
                                    const Progress& progress) {
  const GuardedStore from = TRY(open_without_key(source, options));
  TRY(check_needs_no_key(from, destination, options));
  ParityStore& stored = *from.safeguards->places().back().parity;
  ReplicaPlan plan{TRY(from.backend->settings_text())};
  if (KeyFiles files = TRY(read_key_files(stored)); !files.empty())
    plan.key_files = std::move(files);
  const auto held = TRY(hold_destination(destination, plan, options));
  CopyReport report;
  const auto copy_all = [&]() -> Status {
    // A writer elsewhere may commit, merge and repack meanwhile.
    while (true) {
      const Sizes runs = TRY(list_runs(stored));
      const auto objects = TRY(list_objects(stored));
      if (TRY(list_runs(stored)) != runs) continue;
      if (!reach_checkpoint(runs))
        return fail(kDamaged, "the timeline of {} is incomplete; run 'packfs repair' on it first",
                    source);
      Status copied = KeylessCopier(stored, destination, *held, verify, progress, report)
                          .run(plan, from.file.store_id, runs, objects);
      if (!copied.failed_with(ENOENT) && !copied.failed_with(ESTALE)) return copied;
      if (TRY(list_runs(stored)) == runs && TRY(list_objects(stored)).size() == objects.size())
        return copied;
    }
  };
  const Status copied = copy_all();
  const Status released = held->release();
  TRY(copied);
  TRY(released);
  return report;
}

}  // namespace packfs
