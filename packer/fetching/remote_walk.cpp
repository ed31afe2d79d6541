#include "packer/fetching/remote_walk.h"

#include <algorithm>

namespace packfs {

RemoteWalk::RemoteWalk(Fetcher& fetcher, RemoteEntry top, Accepts accepts)
    : fetcher_(fetcher), accepts_(std::move(accepts)), levels_(1) {
  levels_.back().folders.push_back({std::move(top)});
}

Result<std::optional<RemoteEntry>> RemoteWalk::next() {
  while (!levels_.empty()) {
    Level& level = levels_.back();
    if (!level.files.empty()) {
      std::optional file(std::move(level.files.front()));
      level.files.pop_front();
      return file;
    }
    if (!level.folders.empty()) {
      RemoteEntry folder = enter_next_folder();
      if (folder.kind == RemoteEntry::Kind::kFolder) return std::optional(std::move(folder));
    } else if (!level.next_page.job) {
      levels_.pop_back();
    } else if (const Status turned = turn_page(level); !turned) {
      const bool of_this_folder =
          turned.failed_with(EACCES) || turned.failed_with(ENOENT) || turned.failed_with(ENOTDIR);
      if (level.path.empty() || !of_this_folder) return fail(turned.error());
      return std::optional(RemoteEntry{.path = level.path, .problem = turned.error().message});
    }
  }
  return std::optional<RemoteEntry>();
}

RemoteEntry RemoteWalk::enter_next_folder() {
  constexpr size_t kFoldersAhead = 8;
  std::deque<Folder>& folders = levels_.back().folders;
  for (size_t index = 0; index < std::min(folders.size(), kFoldersAhead); ++index) {
    Folder& ahead = folders[index];
    if (!ahead.first_page.job) ahead.first_page = fetcher_.list(ahead.entry.path, "");
  }
  Folder folder = std::move(folders.front());
  folders.pop_front();
  levels_.push_back({folder.entry.path, std::move(folder.first_page)});
  return std::move(folder.entry);
}

Status RemoteWalk::turn_page(Level& level) {
  RemotePage page = TRY(fetcher_.take(std::exchange(level.next_page, {})));
  if (!page.next.empty()) level.next_page = fetcher_.list(level.path, page.next);
  for (RemoteEntry& entry : page.entries) {
    if (!entry.path.empty() && !accepts_(entry.path, entry.kind != RemoteEntry::Kind::kFile))
      continue;
    if (entry.kind == RemoteEntry::Kind::kFolder && entry.problem.empty()) {
      level.folders.push_back({std::move(entry)});
    } else {
      level.files.push_back(std::move(entry));
    }
  }
  return {};
}

}  // namespace packfs
