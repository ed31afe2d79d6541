#pragma once

#include <deque>
#include <optional>

#include "packer/fetching/fetcher.h"
#include "packer/interchange/source_adapters.h"

namespace packfs {

// The entries of a remote tree, listed a little ahead. What lies in a folder follows it without a
// break. A folder that is forbidden or has gone comes a second time, with a problem.
class RemoteWalk {
 public:
  // It gives `top` too if that is a kFolder. What `accepts` rejects is neither given nor entered.
  RemoteWalk(Fetcher& fetcher, RemoteEntry top, Accepts accepts);

  // Nothing at the end; a failure ends it all.
  Result<std::optional<RemoteEntry>> next();

 private:
  struct Folder {
    RemoteEntry entry;
    Task<RemotePage> first_page;
  };
  // A folder that is being walked, with what is left of one page.
  struct Level {
    std::string path;
    Task<RemotePage> next_page;
    std::deque<RemoteEntry> files;
    std::deque<Folder> folders;
  };

  RemoteEntry enter_next_folder();
  Status turn_page(Level& level);

  Fetcher& fetcher_;
  const Accepts accepts_;
  std::deque<Level> levels_;
};

}  // namespace packfs
