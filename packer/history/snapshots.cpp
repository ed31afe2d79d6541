#include "packer/history/snapshots.h"

#include <algorithm>

namespace packfs {

Result<Snapshot> create_snapshot(WritableVolume& volume, const std::string& name) {
  if (name.empty() || name == "." || name == ".." || name == "latest" ||
      name.size() > kMaxNameBytes || name.find('/') != std::string::npos ||
      printable(name) != name || trim(name) != name) {
    return fail(EINVAL, "'{}' cannot name a snapshot: use a plain file name other than 'latest'",
                printable(name));
  }
  TRY(volume.committer().seal());
  Snapshot snapshot;
  TRY(volume.committer().commit(CommitKind::kSnapshot, [&](CommitBuilder& commit) -> Status {
    if (!TRY(commit.base()->get(snapshot_key(name))).empty()) {
      return fail(EEXIST, "the snapshot '{}' exists already", name);
    }
    Head& head = commit.head();
    if (head.next_snapshot >> (64 - kSnapshotIdShift) != 0) {
      return fail(EOVERFLOW, "this store has used up its {} snapshot ids", head.next_snapshot - 1);
    }
    snapshot = {name, head.next_snapshot++, commit.base()->commit(), head.commit.time};
    commit.overlay().put(snapshot_key(name), encode(snapshot));
    return {};
  }));
  return snapshot;
}

Status delete_snapshot(WritableVolume& volume, const std::string& name) {
  return volume.committer().commit(CommitKind::kSnapshot, [&](CommitBuilder& commit) -> Status {
    TRY(find_snapshot(*commit.base(), name));
    commit.overlay().erase(snapshot_key(name));
    return {};
  });
}

Result<Snapshot> find_snapshot(const Table& state, const std::string& name) {
  if (auto snapshot = TRY(find_record<Snapshot>(state, snapshot_key(name))))
    return std::move(*snapshot);
  const std::vector<Snapshot> snapshots = TRY(list_snapshots(state));
  std::vector<std::string_view> names;
  for (const Snapshot& snapshot : snapshots) names.push_back(snapshot.name);
  return fail(ENOENT, "there is no snapshot '{}'{}", printable(name), suggestion(name, names));
}

Result<std::vector<Snapshot>> list_snapshots(const Table& state) {
  std::vector<Snapshot> snapshots = TRY(all_records<Snapshot>(state, keys::kSnapshots));
  std::ranges::sort(snapshots, {}, &Snapshot::id);
  return snapshots;
}

}  // namespace packfs
