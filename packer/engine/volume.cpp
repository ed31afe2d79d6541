// Reading and changing the live tree.

#include "packer/engine/volume.h"

#include <algorithm>

#include "base/logging.h"
#include "index/tree/past_table.h"
#include "packer/replication/uploader.h"

namespace packfs {
namespace {

// What a record and its share of the index take, beyond its data.
constexpr uint64_t kChangeBytes = 256;

// Whatever may free space must get through on a full disk.
bool adds_data(const Change& change) {
  if (const auto* write = std::get_if<change::Write>(&change)) {
    return write->extent.content != kNoContent;
  }
  if (const auto* set = std::get_if<change::SetXattr>(&change)) return set->value.has_value();
  return std::holds_alternative<change::Create>(change) ||
         std::holds_alternative<change::HardLink>(change);
}

}  // namespace

Result<View> Volume::view_at(CommitNumber commit) {
  const State::Pointer state = catalog_->state();
  if (commit > state->commit()) return fail(ERANGE, "there is no commit {}", commit);
  bool retained = commit >= state->head().oldest_state;
  if (!retained) {
    const auto snapshots = TRY(all_records<Snapshot>(*state, keys::kSnapshots));
    retained = std::ranges::count(snapshots, commit, &Snapshot::commit) > 0;
  }
  if (!retained) {
    return fail(ERANGE, "commit {} is no longer retained: the oldest is {}, apart from snapshots",
                commit, state->head().oldest_state);
  }
  return View(std::make_shared<PastTable>(state, commit), {state});
}

Result<std::string> Volume::read(View view, Ino ino, uint64_t offset, uint64_t count) {
  const Inode inode = TRY(view.tree().inode(ino));
  if (!inode.is_file()) return fail(inode.is_directory() ? EISDIR : EINVAL);
  if (offset >= inode.size) return std::string();
  const uint64_t until = offset + std::min(count, inode.size - offset);
  const std::vector<Extent> extents = TRY(view.tree().extents(inode, offset, until));
  Sources sources = std::move(view).end();
  auto bytes = reader_->read(sources, extents, offset, until);
  if (!read_only()) return bytes;

  // Our pins do not bind a writer in another process, which may have repacked the contents.
  std::unique_lock lock(mutex_);
  State::Pointer tried = newest_;
  lock.unlock();
  const auto has_moved = [&] { return bytes.failed_with(kDamaged) || bytes.failed_with(ESTALE); };
  if (has_moved() && tried) {
    bytes = reader_->read({tried, sources.log}, extents, offset, until);
  }
  while (has_moved()) {
    const auto newest = catalog_->read_newest();
    if (!newest || (tried && (*newest)->commit() == tried->commit())) break;
    tried = *newest;
    bytes = reader_->read({tried, sources.log}, extents, offset, until);
    const std::lock_guard updating(mutex_);
    newest_ = tried;
  }
  return bytes;
}

Result<Inode> Volume::apply(Change change, bool hold) {
  TRY(make_way(change, 0));
  return append(change, {}, hold);
}

Result<uint64_t> Volume::write(Ino ino, uint64_t offset, std::string_view data) {
  uint64_t done = 0;
  while (done < data.size()) {
    const std::string_view piece = data.substr(done, log_format::kMaxDataBytes);
    const Change change = change::Write{ino, {offset + done, piece.size(), kInLog}};
    const Status way = make_way(change, piece.size());
    const auto written = way ? append(change, piece, false) : fail(way.error());
    if (!written && done == 0) return fail(written.error());
    if (!written) break;
    done += piece.size();
  }
  return done;
}

Status Volume::make_way(const Change& change, uint64_t data_bytes) {
  if (read_only()) return fail(EROFS, "{} is open read-only", directory_.path());
  if (uploader_ && uploader_->is_fenced()) return fail(kFenced, "{} has another writer", url_);
  const bool adds = adds_data(change);
  if (is_full(2)) {
    Status sealed = seal_while([&] { return is_full(2); });
    // If sealing fails for want of space, deletes are the way out.
    if (!sealed && (adds || is_full(4))) return sealed;
  }
  const auto admitted = [&] { return space_.admits(data_bytes + kChangeBytes, unsealed().bytes); };
  if (!adds || admitted()) return {};
  // Sealing frees the log, and the containers of deleted files.
  if (seal_while([&] { return unsealed().bytes > 0; }) && admitted()) return {};
  const std::lock_guard making_room(room_mutex_);
  if (make_room_ && made_room_at_ != catalog_->state()->commit()) {
    log_failure(make_room_());
    made_room_at_ = catalog_->state()->commit();
  }
  if (admitted()) return {};
  return fail(ENOSPC, "the disk of {} is full", directory_.path());
}

Result<Inode> Volume::append(const Change& change, std::string_view data, bool hold) {
  const std::lock_guard appending(append_mutex_);
  if (tree_in_doubt_) return fail(EIO, "writes are refused until a failed commit is withdrawn");
  auto inode = live_->apply(now(), change, data, hold);
  if (inode.failed_with(ENOSPC) && !adds_data(change) && space_.drop_ballast()) {
    return live_->apply(now(), change, data, hold);
  }
  return inode;
}

void Volume::release(Ino ino, uint64_t count) {
  if (!live_->release(ino, count)) return;
  // After a failure it stays an orphan, until the volume is closed or opened.
  const auto reclaimed = append(change::Reclaim{ino}, {}, false);
  if (!reclaimed) log_warning(reclaimed.error().message);
}

Status Volume::reclaim_orphans(bool release_all) {
  for (const Ino ino : TRY(live_->free_orphans(release_all))) {
    const auto reclaimed = append(change::Reclaim{ino}, {}, false);
    if (!reclaimed.failed_with(ENOENT)) TRY(reclaimed);  // a release may have come first
  }
  return {};
}

Status Volume::sync() { return read_only() ? Status() : live_->log()->sync(); }

Status Volume::fsync(Ino ino) {
  TRY(sync());
  const std::lock_guard lock(mutex_);
  if (untold_losses_.erase(ino) + untold_losses_.erase(kAnyFile) == 0) return {};
  return fail(EIO, "fsync fails because written data was lost; run 'packfs check'");
}

void Volume::announce_closing() {
  if (lock_) lock_->announce_closing();
}

Status Volume::close() {
  if (read_only()) return {};
  announce_closing();
  log_failure(reclaim_orphans(/*release_all=*/true));
  TRY(flush());
  if (!uploader_) return {};
  // The upload has kept the containers that were retired meanwhile; this lets them go.
  log_failure(with_catalog([](CommittedState&) { return Status(); }));
  return with_what_is_pending(uploader_->release());
}

std::vector<std::string> Volume::problems() const {
  std::vector<std::string> problems;
  if (read_only()) return problems;
  if (const auto failure = live_->log()->failure()) {
    problems.push_back("writes are refused until the log is sealed: " + failure->message);
  }
  if (const auto failure = uploader_ ? uploader_->failure() : std::nullopt) {
    problems.push_back("uploading fails: " + failure->message);
  }
  if (!catalog_->index_is_sound()) problems.emplace_back("the index is waiting to be rebuilt");
  if (const auto space = space_.available(0); space && space->free_bytes < 2 * kMiB) {
    problems.emplace_back("the disk is full: new data is refused");
  }
  const std::lock_guard lock(mutex_);
  if (has_lost_data_) problems.emplace_back("data was damaged in the log; run 'packfs check'");
  if (seal_failure_) problems.push_back("sealing fails: " + seal_failure_->message);
  return problems;
}

}  // namespace packfs
