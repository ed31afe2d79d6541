#pragma once

// The three ways to repack. The caller holds the maintenance lock.

#include "packer/upkeep/repack_policy.h"
#include "packer/upkeep/repacker.h"

namespace packfs {

struct RepackContext {
  WritableVolume& volume;
  const Progress& progress;
  RepackReport& report;
  unsigned threads = 1;

  // Has `work` repack out of the present state, and then deletes what that has retired.
  Status repack(bool archive, int64_t newest_seconds,
                const std::function<Status(Repacker&)>& work) const {
    {
      Compression compression = compression_for(volume.settings(), archive);
      compression.threads = threads;
      Repacker repacker(volume, compression, archive, newest_seconds, progress, report);
      TRY(work(repacker));
    }
    return volume.tidy(progress);
  }
};

// Moves all that is needed out of the job's containers, directory by directory. The tree's records
// stay as they are.
Status run_job(const RepackContext& context, const RepackJob& job);

// The same for one container, whatever the policy says.
inline Status move_contents_out(const RepackContext& context, const Container& container) {
  return run_job(context, {RepackJob::Reason::kDead, {container}, container.archived});
}

// Writes the tree below the directory `path` anew, each file as one member where it can be, and
// last the directories.
Status rewrite_tree(const RepackContext& context, const std::string& path, bool archive);

// The ranges of a file that folding would rewrite: none unless it has too many extents or too
// much dead data. Extents that are large and whole are never copied.
Result<std::vector<Extent>> ranges_to_fold(const Table& state, const Inode& inode,
                                           const Settings& settings);
// Folds those of `files` that need it.
Status fold_files(const RepackContext& context, std::span<const Ino> files);

double bytes_per_weight(std::span<const Container> containers);

}  // namespace packfs
