#include "packer/interchange/walk_step.h"

#include <fcntl.h>

#include <algorithm>

#include "index/tree/tree.h"

namespace packfs {
namespace {

// Few, so that a directory of a hundred files is work for many threads.
constexpr size_t kFilesInStep = 4;

}  // namespace

Result<WalkSteps> enter_directory(WalkStep& step, SourceFile& found, const WalkOptions& options) {
  const struct stat& status = found.status();
  const OpenDirectory* parent = step.directory.get();
  if (parent && std::ranges::count(options.shunned, std::pair(status.st_dev, status.st_ino)) > 0) {
    return WalkSteps();
  }
  const Descriptor opened = found.take_descriptor();
  OpenDirectory entered{{fdopendir(fcntl(opened.get(), F_DUPFD_CLOEXEC, 0)), closedir}};
  if (!entered.stream) return fail_errno("list", "it");
  entered.path = parent ? join_path(parent->path, step.names.front().name) : "";
  entered.top_device = parent ? parent->top_device : status.st_dev;
  entered.listed = entered.passed_over =
      options.one_file_system && status.st_dev != entered.top_device;
  step.entered = std::make_shared<OpenDirectory>(std::move(entered));

  WalkSteps following;
  following.push_back({WalkStep::kList, step.entered});
  if (parent) following.push_back({WalkStep::kLeave, step.directory, {}, {}, step.entered});
  return following;
}

Status list_names(OpenDirectory& directory, size_t most) {
  while (!directory.listed && directory.names.size() < most) {
    errno = 0;
    const dirent* entry = readdir(directory.stream.get());
    directory.listed = entry == nullptr;
    if (directory.listed && errno != 0) return fail_errno("list all of", "it");
    if (directory.listed) break;
    ListedName name{entry->d_type, entry->d_name};
    if (name.name == "." || name.name == "..") continue;
    struct stat status {};
    if (name.type == DT_UNKNOWN &&
        fstatat(directory.descriptor(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      name.type = IFTODT(status.st_mode);
    }
    directory.names.push_back(std::move(name));
  }
  return {};
}

WalkSteps steps_for_names(const std::shared_ptr<OpenDirectory>& directory,
                          const WalkOptions& options) {
  std::vector<ListedName> names = std::exchange(directory->names, {});
  std::ranges::sort(names, std::less(), [](const ListedName& name) {
    return std::pair(name.type == DT_DIR, std::string_view(name.name));
  });
  WalkSteps steps;
  for (ListedName& name : names) {
    const bool enters = name.type == DT_DIR;
    if (options.accepts && !options.accepts(join_path(directory->path, name.name), enters))
      continue;
    if (enters || steps.empty() || steps.back().names.size() == kFilesInStep) {
      steps.push_back({enters ? WalkStep::kEnter : WalkStep::kFiles, directory});
      steps.back().names.reserve(enters ? 1 : kFilesInStep);
    }
    steps.back().names.push_back(std::move(name));
  }
  if (!directory->listed) steps.push_back({WalkStep::kList, directory});
  return steps;
}

}  // namespace packfs
