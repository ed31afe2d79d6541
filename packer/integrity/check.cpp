#include "packer/integrity/check.h"

#include <algorithm>

#include "base/logging.h"
#include "packer/integrity/scrub.h"
#include "packer/replication/mirror.h"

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
        state_(volume.catalog().state()),
        data_(data),
        progress_(progress),
        reader_(volume.catalog().store(), kCheckCacheBytes, /*decode_ahead=*/true) {}

  const State::Pointer& state() const { return state_; }

  Result<CheckReport> run(const Table& tree, const Sources& sources) {
    for (const Run::Pointer& run : state_->timeline().runs()) {
      if (!TRY(note("", run->verify()))) report_.timeline_damaged = true;
    }
    TRY(note("", check_timeline_objects()));
    if (!TRY(note("", volume_.check_remote_timeline()))) report_.timeline_damaged = true;
    if (state_->index() != nullptr && !TRY(note("", check_index())))
      volume_.catalog().distrust_index();
    TRY(note("", check_containers()));
    TRY(note("", check_tree(tree, sources)));
    TRY(note("", check_references()));
    return report_;
  }

 private:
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
    const auto newest = volume_.catalog().read_newest();
    if (newest && (*newest)->commit() >= state_->commit()) return {};
    report_.timeline_damaged = true;
    return newest ? fail(kDamaged, "commit {} is missing from the timeline", state_->commit())
                  : fail(newest.error());
  }

  Status check_index() const {
    const auto index = state_->index()->seek({}, {});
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
    const auto containers = TRY(all_records<Container>(*state_, keys::kContainers));
    uint64_t total = 0;
    uint64_t done = 0;
    for (const Container& container : containers) total += container.stored_bytes;
    for (const Container& container : containers) {
      TRY(progress_("checking containers", std::exchange(done, done + container.stored_bytes),
                    total));
      if (!TRY(note("", check_container(volume_.catalog().store(), container, data_))))
        report_.damaged_containers.insert(container.id);
    }
    return {};
  }

  Status check_tree(const Table& table, const Sources& sources) {
    const Tree tree(table);
    const Totals recorded = TRY(tree.totals());
    Totals found{.next_id = recorded.next_id};
    uint64_t entries = 0;
    uint64_t claimed_entries = TRY(tree.inode(kRootIno)).size;
    TRY(tree.walk(kRootIno, "", [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
      ++entries;
      if (inode.is_directory()) claimed_entries += inode.size;
      if (link == inode.link) {
        ++(inode.is_directory() ? found.directories : found.files);
        if (inode.is_file()) found.logical_bytes += inode.size;
      }
      if (TRY(note(path, check_links(tree, path, link, inode)))) {
        TRY(note(path, check_extents(tree, sources, inode)));
      }
      TRY(progress_("checking files", report_.bytes, data_ ? recorded.logical_bytes : 0));
      return link == inode.link;
    }));
    report_.files = found.files;
    if (found != recorded || entries != claimed_entries) {
      return fail(kDamaged, "the tree's totals do not match its entries");
    }
    return {};
  }

  static Status check_links(const Tree& tree, std::string_view path, Link link,
                            const Inode& inode) {
    const auto named = TRY(tree.find_entry(link.parent, base_name(path)));
    const std::vector<Link> links = TRY(tree.links(inode));
    if (!named || named->cookie != link.cookie || named->ino != inode.ino ||
        std::ranges::count(links, link) != 1 ||
        (!inode.is_directory() && links.size() != inode.links)) {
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

  // Sums of hashes compare all counts without a table of them.
  Status check_references() {
    const auto mark = [](ContentId id, bool past) { return checksum(encode(id), past ? 1 : 0); };
    uint64_t balance = 0;
    for (const std::string_view prefix : {keys::kTree, keys::kHistory}) {
      const bool past = prefix == keys::kHistory;
      TRY(state_->scan(prefix, [&](std::string_view key, std::string_view value) -> Result<bool> {
        const Extent extent =
            TRY(extent_in_record(past ? keys::parse_history(key).tree_key : key, value));
        if (extent.content >= kFirstContent) balance += mark(extent.content, past);
        return true;
      }));
    }
    std::map<ContainerId, std::pair<uint64_t, uint64_t>> weights, recorded;
    TRY(state_->scan(keys::kContents, [&](std::string_view key, auto value) -> Result<bool> {
      const ContentId id = keys::number_after(keys::kContents, key);
      const Content content = TRY(decode<Content>(value));
      balance -= content.references * mark(id, false) + content.past_references * mark(id, true);
      auto& [live, history] = weights[content.container];
      (content.references > 0 ? live : history) += content.weight();
      if (data_ && content.references == 0) {
        const auto bytes = reader_.read(*state_, content);
        if (!bytes)
          TRY(note("", fail(kDamaged, "an old version of a file: {}", bytes.error().message)));
      }
      return true;
    }));
    for (const Container& container : TRY(all_records<Container>(*state_, keys::kContainers))) {
      if (container.needed_weight() > 0) {
        recorded[container.id] = {container.live_weight, container.history_weight};
      }
    }
    if (balance != 0 || weights != recorded)
      return fail(kDamaged, "the reference counts are wrong");
    return {};
  }

  Volume& volume_;
  const State::Pointer state_;
  const bool data_;
  const Progress& progress_;
  ContentReader reader_;
  CheckReport report_;
};

}  // namespace

Result<CheckReport> check(Volume& volume, bool data, const Progress& progress) {
  const auto turn = TRY(take_turn(volume, progress));
  if (volume.read_only()) {
    const View view = volume.view();
    return Checker(volume, data, progress).run(view.table(), view.sources());
  }
  const Status sealed = volume.seal();
  Checker checker(volume, data, progress);
  CheckReport report = TRY(checker.run(*checker.state(), {checker.state()}));
  if (!sealed) report.damage.push_back({"", "the log was not checked: " + sealed.error().message});
  if (data && report.damage.empty()) log_failure(forget_scrub_findings(volume));
  return report;
}

}  // namespace packfs
