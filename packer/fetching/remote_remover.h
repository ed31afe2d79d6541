#pragma once

#include <deque>
#include <map>
#include <vector>

#include "packer/fetching/fetcher.h"
#include "packer/interchange/item.h"

namespace packfs {

// Removes files side by side, and then the folders that this has emptied. Entries must come in the
// order of a RemoteWalk. The contracts are those of RemovableSource.
class RemoteRemover {
 public:
  explicit RemoteRemover(Fetcher& fetcher) : fetcher_(fetcher) {}

  // Fails with ECANCELED once the server seems to be down.
  Status remove(const RemoteEntry& file);
  void let_go(const RemoteEntry& folder);
  std::vector<RemovableSource::Removal> failures(bool wait);

 private:
  // A folder has no task, as it has to wait for all that is before it.
  struct Pending {
    RemoteEntry entry;
    Task<void> task;
  };

  void leave_folders_without(std::string_view path);
  void finish_oldest();

  Fetcher& fetcher_;
  std::vector<RemoteEntry> entered_;  // the folders that were let go and have not been left
  std::deque<Pending> pending_;
  std::map<std::string, bool, std::less<>> lost_entry_;  // by folder that is entered or pending
  std::vector<RemovableSource::Removal> failures_;
  size_t failures_in_a_row_ = 0;
};

}  // namespace packfs
