#include "packer/replication/erased_cache.h"

#include "index/tree/commit_records.h"
#include "packer/objects/cache_directory.h"
#include "packer/replication/writer_lease.h"

namespace packfs {

namespace {

Status drop_former_writers_state(const StoreDirectory& directory) {
  if (!directory.is_store()) return {};
  // Whoever holds the lock is the writer, or fetches the state anew to become it.
  const auto lock = directory.lock("dropping what was erased", std::chrono::seconds(0));
  if (lock.failed_with(EBUSY)) return {};
  if (!lock) return fail(lock.error());
  const auto lease = TRY(WriterLease::read(directory));
  return lease && !lease->held ? directory.clear_state() : Status();
}

}  // namespace

Status empty_cache(const StoreDirectory& directory) {
  return CacheDirectory(directory.disk(), directory.cache_path(), 0).clear();
}

Status drop_erased_from_cache(const StoreDirectory& directory, const Table& state) {
  const CommitNumber last = TRY(load_erasure(state)).finished;
  Disk& disk = directory.disk();
  const std::string path = directory.cache_path() + "/erased";
  const std::string mark = std::to_string(last);
  if (last == 0 || !disk.exists(directory.path()) || disk.read_file(path) == mark) return {};
  TRY(empty_cache(directory));
  TRY(drop_former_writers_state(directory));
  TRY(disk.make_directories(directory.cache_path()));
  return TRY(disk.open(path, OpenMode::kReplace))->write(0, mark);
}

}  // namespace packfs
