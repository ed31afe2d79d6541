#pragma once

#include "packer/engine/admission.h"
#include "packer/engine/bulk_editor.h"
#include "packer/engine/index_mender.h"
#include "packer/engine/maintainer.h"
#include "packer/engine/volume.h"

namespace packfs {

// A store that is open for writing: a Volume, the store's lock, and the parts that change it. It
// does nothing by itself: its owner syncs, seals and tidies from time to time. Destroying it is
// like a kill: all is in the log, but not committed. Thread-safe.
//
// Each part has one lock, and they are taken in this order:
//   Admission, Maintainer, BulkEditor or IndexMender, Committer, TreeWriter, LiveTree.
// The locks of all other parts come last: nothing is called while one of those is held.
class WritableVolume final : private StoreLock /* first, so it is let go last */, public Volume {
 public:
  // Recovers from any crash. Damage that needs 'packfs repair' fails with kDamaged.
  static Result<std::unique_ptr<WritableVolume>> open(std::unique_ptr<Backend> backend,
                                                      StoreLock lock,
                                                      std::unique_ptr<Replication> replication,
                                                      const VolumeOptions& options);
  // The same for a local store.
  static Result<std::unique_ptr<WritableVolume>> open(const std::string& path,
                                                      const VolumeOptions& options);

  TreeWriter& writer() { return writer_; }
  Admission& admission() { return admission_; }
  Committer& committer() { return committer_; }
  BulkEditor& bulk_editor() { return bulk_editor_; }
  Maintainer& maintainer() { return maintainer_; }
  Replication& replication() { return *replication_; }

  // Stores a setting and puts it into effect.
  Status configure(std::string_view name, std::string_view value);
  // Lets later commits use the newest format.
  Status upgrade();
  // Brings the settings file into step with its spare, and the key files with their parity.
  Status mend_small_files();
  // Seals, and waits until the store has it all; else says what is pending.
  Status flush(const Progress& progress = no_progress);
  // Deletes the containers that are free to go and the notes about them, and brings back an index
  // that has failed.
  Status tidy(const Progress& progress = no_progress);
  using StoreLock::announce_closing;
  // Releases all inodes, flushes, replaces what parity has mended, and frees a remote store for
  // other machines.
  Status close();

  // Bytes of log that recovery had to skip or could not apply.
  uint64_t lost_log_bytes() const { return lost_log_bytes_; }

 private:
  WritableVolume(StoreLock lock, Loaded loaded, Replayed replayed, std::unique_ptr<Log> log,
                 std::unique_ptr<Replication> replication, const Clock& clock);

  void watch_health();

  const uint64_t lost_log_bytes_;
  const std::unique_ptr<Replication> replication_;
  TreeWriter writer_;
  const Committer::Parts parts_;
  Committer committer_;
  Admission admission_;
  BulkEditor bulk_editor_;
  IndexMender index_mender_;
  Maintainer maintainer_;
};

// Null if it is open for reading only.
inline WritableVolume* as_writable(Volume& volume) {
  return dynamic_cast<WritableVolume*>(&volume);
}

}  // namespace packfs
