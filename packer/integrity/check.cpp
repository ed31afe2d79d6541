#include "packer/integrity/check.h"

#include <algorithm>

#include "base/logging.h"
#include "packer/engine/storage/container_check.h"
#include "packer/format/feed_format.h"
#include "packer/integrity/healing.h"
#include "packer/integrity/leaf_check.h"
#include "packer/integrity/scrub.h"

namespace packfs {
namespace {

constexpr uint64_t kCheckCacheBytes = 32 * kMiB;

// Moves to the next key that is not deleted.
Result<bool> next_record(Cursor& cursor) {
  while (TRY(cursor.next())) {
    if (!cursor.value().empty()) return true;
  }
  return false;
}

class Checker {
 public:
  Checker(Volume& volume, bool data, const Progress& progress)
      : volume_(volume),
        state_(volume.state()),
        data_(data),
        progress_(progress),
        reader_(volume.committed(), kCheckCacheBytes, /*decode_ahead=*/true) {}

  // With no view it checks the last commit's tree.
  Result<CheckReport> run(std::optional<View> view) {
    if (!view) view.emplace(state_, Sources{state_});
    for (const Run::Pointer& run : state_->timeline().runs()) {
      if (!TRY(note_object(run->name(), run->verify(progress_), /*thorough=*/true)))
        report_.timeline_damaged = true;
    }
    if (!TRY(note_object(DamageNotes::kRemoteTimeline,
                         volume_.backend().verify_remote_timeline(*state_), /*thorough=*/true))) {
      report_.timeline_damaged = true;
    }
    if (state_->index() != nullptr && !TRY(note("", check_index())))
      volume_.committed().distrust_index();
    TRY(note("", check_containers()));

    const auto earlier = static_cast<ptrdiff_t>(report_.damage.size());
    TRY(note("", check_timeline_objects()));
    TRY(note("", note_leaves()));
    TRY(note("", check_tree(*view->table(), view->sources())));
    if (data_) TRY(note("", check_old_versions()));
    TRY(note("", check_references()));
    TRY(note("", check_feed()));
    DamageNotes& notes = volume_.health().notes();
    if (std::ssize(report_.damage) == earlier) {
      notes.remove(DamageNotes::kTree);
    } else if (report_.damaged_containers.empty()) {
      notes.add(DamageNotes::kTree, report_.damage.begin()[earlier].cause);
    }
    return report_;
  }

 private:
  // As note, and leaves a lasting note of it. One that is `thorough` withdraws an earlier one.
  Result<bool> note_object(const std::string& name, const Status& status, bool thorough) {
    const bool sound = TRY(note("", status));
    if (!sound) volume_.health().notes().add(name, status.error().message);
    if (sound && thorough) volume_.health().notes().remove(name);
    return sound;
  }

  // Records what went wrong and returns whether nothing did. An interruption stops the check,
  // and so does trouble with a server, which says nothing about the data.
  Result<bool> note(const std::string& path, const Status& status) {
    const bool unreachable = !status && !volume_.url().empty() && !status.failed_with(kDamaged) &&
                             !status.failed_with(ENOENT);
    if (status.failed_with(ECANCELED) || unreachable) return fail(status.error());
    if (!status) report_.damage.push_back({path, status.error().message});
    return status.has_value();
  }

  // The open runs stay readable even if somebody has deleted their files.
  Status check_timeline_objects() {
    const auto newest = volume_.committed().read_newest();
    if (newest && (*newest)->commit() >= state_->commit()) return {};
    report_.timeline_damaged = true;
    return newest ? fail(kDamaged, "commit {} is missing from the timeline", state_->commit())
                  : fail(newest.error());
  }

  Status check_index() const {
    const auto index =
        with_progress(state_->index()->seek({}, {}), "checking the index", progress_);
    const auto timeline = state_->timeline().seek({}, {});
    for (bool more = true; more;) {
      more = TRY(index->next());
      if (report_.timeline_damaged) continue;
      if (more != TRY(next_record(*timeline)) ||
          (more && (index->key() != timeline->key() || index->value() != timeline->value()))) {
        return fail(kDamaged, "the index differs from the timeline");
      }
    }
    return {};
  }

  Status check_containers() {
    const auto containers = TRY(all_objects(*state_));
    uint64_t total = 0;
    uint64_t done = 0;
    for (const Container& container : containers) total += container.stored_bytes;
    for (const Container& container : containers) {
      TRY(progress_("checking containers", std::exchange(done, done + container.stored_bytes),
                    total));
      const bool leaves = holds_leaves(container.id);
      const Status verdict = leaves
                                 ? check_leaf_object(volume_, container)
                                 : check_container(volume_.committed().store(), container, data_);
      if (!TRY(note_object(container_format::object_name(container), verdict, data_ || leaves)))
        report_.damaged_containers.insert(container.id);
    }
    return {};
  }

  Status note_leaves() {
    leaves_ = TRY(check_leaves(*state_, progress_));
    std::ranges::copy(leaves_.unreadable, back_inserter(report_.damage));
    return leaves_.agreement;
  }

  Status check_tree(const Table& table, const Sources& sources) {
    const Tree tree(table);
    const Totals recorded = TRY(tree.totals());
    Totals found{.next_id = recorded.next_id, .files = leaves_.live_files};
    uint64_t entries = leaves_.live_files;
    uint64_t claimed_entries = TRY(tree.inode(kRootIno)).size;
    TRY(tree.walk(kRootIno, "", [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
      if (inode.ino == kUnreadableIno) return false;
      ++entries;
      if (inode.is_directory()) claimed_entries += inode.size;
      if (link == inode.link) {
        ++(inode.is_directory() ? found.directories : found.files);
        if (inode.is_file()) found.logical_bytes += inode.size;
      }
      if (TRY(note(path, check_links(table, path, link, inode)))) {
        const auto known = linked_.find(inode.ino);
        const Status verdict =
            known != linked_.end() ? known->second : check_extents(tree, sources, inode);
        // Only where reading it for each name would cost much.
        if (!inode.is_directory() && inode.links > 1 &&
            (inode.size > 64 * kKiB || inode.tail_extents > 0))
          linked_.emplace(inode.ino, verdict);
        TRY(note(path, verdict));
      }
      TRY(progress_("checking files", report_.bytes, data_ ? recorded.logical_bytes : 0));
      return link == inode.link;
    }));
    report_.files = found.files;
    // Nothing else tells the sizes of the files in a damaged leaf.
    if (leaves_.live_files > 0) found.logical_bytes = recorded.logical_bytes;
    if (found != recorded || entries != claimed_entries) {
      return fail(kDamaged, "the tree's totals do not match its entries");
    }
    return {};
  }

  // A file's other links are counted at its first, and looked up one by one at the rest.
  static Status check_links(const Table& table, std::string_view path, Link link,
                            const Inode& inode) {
    const Tree tree(table);
    const auto named = TRY(tree.find_entry(link.parent, base_name(path)));
    const bool linked = link == inode.link
                            ? inode.is_directory() || TRY(tree.links(inode)).size() == inode.links
                            : !TRY(table.get(keys::link(inode.ino, link))).empty();
    if (!named || named->cookie != link.cookie || named->ino != inode.ino || !linked) {
      return fail(kDamaged, "its entry and its inode do not match");
    }
    return {};
  }

  Status check_extents(const Tree& tree, const Sources& sources, const Inode& inode) {
    const std::vector<Extent> extents = TRY(tree.extents(inode));
    uint64_t end = 0;
    uint64_t allocated = 0;
    for (const Extent& extent : extents) {
      if (extent.offset < std::exchange(end, extent.end()))
        return fail(kDamaged, "its extents overlap");
      allocated += extent.length;
      // Only reading tells which files a damaged container has harmed.
      const bool suspect =
          !extent.sealed() ||
          report_.damaged_containers.contains(TRY(load_content(*state_, extent.content)).container);
      if (!data_ && !suspect) continue;
      TRY(reader_.read(sources, extents, extent.offset, extent.end()));
      report_.bytes += extent.length;
    }
    if (end > inode.size || allocated != inode.allocated) {
      return fail(kDamaged, "its extents do not match its size");
    }
    return {};
  }

  Status check_old_versions() {
    return state_->leaves().scan_contents(
        0, UINT64_MAX, [&](ContentId, const Content& content) -> Status {
          if (content.references > 0) return {};
          const auto bytes = reader_.read(*state_, content);
          if (!bytes)
            TRY(note("", fail(kDamaged, "an old version of a file: {}", bytes.error().message)));
          return {};
        });
  }

  Status check_feed() const {
    return state_->scan(keys::kFeed, [&](auto, std::string_view block) -> Result<bool> {
      TRY(progress_("checking the feed", 0, 0));
      if (block != kDeferredEvents) TRY(decode_events(block));
      return true;
    });
  }

  // Sums of hashes compare all counts without a table of them. A file in a leaf has its content to
  // itself, so only rows can disagree.
  Status check_references() {
    const auto mark = [](ContentId id, bool past) { return checksum(encode(id), past ? 1 : 0); };
    uint64_t balance = 0;
    for (const std::string_view prefix : {keys::kTree, keys::kHistory}) {
      const bool past = prefix == keys::kHistory;
      TRY(state_->rows().scan(prefix, [&](std::string_view key, auto value) -> Result<bool> {
        const Extent extent =
            TRY(extent_in_record(past ? keys::parse_history(key).tree_key : key, value));
        if (extent.content >= kFirstContent) balance += mark(extent.content, past);
        return true;
      }));
    }
    Weights weights = leaves_.weights, recorded;
    TRY(state_->rows().scan(keys::kContents, [&](std::string_view key, auto value) -> Result<bool> {
      const ContentId id = keys::number_after(keys::kContents, key);
      const Content content = TRY(decode<Content>(value));
      balance -= content.references * mark(id, false) + content.past_references * mark(id, true);
      add_weight(weights, content);
      return true;
    }));
    for (const Container& container : TRY(all_objects(*state_))) {
      if (container.content_weight() > 0) {
        recorded[container.id] = {container.live_weight, container.history_weight};
      }
    }
    if (balance != 0 || (weights != recorded && leaves_.unreadable.empty()))
      return fail(kDamaged, "the reference counts are wrong");
    return {};
  }

  Volume& volume_;
  const State::Pointer state_;
  const bool data_;
  const Progress& progress_;
  ContentReader reader_;
  std::map<Ino, Status> linked_;
  LeafFindings leaves_;
  CheckReport report_;
};

Status verify_all_parity(WritableVolume& volume, const Progress& progress) {
  const Timeline::Runs runs = volume.state()->timeline().runs();
  for (const Run::Pointer& run : runs) TRY(verify_parity(volume, run));
  for (const Container& object : TRY(all_objects(*volume.state()))) {
    TRY(progress("checking parity", 0, 0));
    TRY(verify_parity(volume, object));
  }
  return complete_parity(volume, progress);
}

}  // namespace

Result<CheckReport> check(Volume& volume, bool data, const Progress& progress) {
  WritableVolume* writable = as_writable(volume);
  if (writable == nullptr) {
    CheckReport report = TRY(Checker(volume, data, progress).run(volume.reader().view()));
    report.healed = volume.safeguards().healing();
    return report;
  }
  const auto lock = TRY(writable->maintainer().take(progress));
  adopt_scrub_findings(volume);
  log_failure(writable->mend_small_files());
  const Status sealed = writable->committer().seal();
  TRY(writable->replication().flush(progress));
  CheckReport report = TRY(Checker(volume, data, progress).run({}));
  if (!sealed) report.damage.push_back({"", "the log was not checked: " + sealed.error().message});
  // The verdict stands if the disk is too full for these.
  Status tended = finish_healing(*writable, progress);
  if (tended && data) tended = verify_all_parity(*writable, progress);
  if (tended.failed_with(ECANCELED)) return fail(tended.error());
  log_failure(tended);
  report.healed = volume.safeguards().take_newly_healed();
  report.healed.merge(volume.safeguards().healing());
  return report;
}

}  // namespace packfs
