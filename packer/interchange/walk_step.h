#pragma once

// A walk of a directory tree as a list of steps, which grows as directories are listed.

#include <dirent.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "packer/interchange/source_file.h"

namespace packfs {

// As many jobs as help, which on a fast source is one.
constexpr size_t kAutomaticJobs = 0;
constexpr size_t kMostJobs = 256;

struct WalkOptions {
  // What it rejects is neither opened nor entered. Several threads may call it at once.
  std::function<bool(const std::string& path, bool is_directory)> accepts;
  bool one_file_system = false;
  // Directories to pass over wherever they turn up, by device and inode.
  std::vector<std::pair<dev_t, ino_t>> shunned;
  bool names_only = false;  // opens no file and gives no xattrs
  size_t jobs = 1;          // how many threads may use the source at once
  bool removes = false;     // allows DirectorySource::remove; no bytes are read ahead then
  // For when few files will be read: none is opened before that, unless the last one was read.
  bool opens_late = false;
};

struct OpenDirectory {
  std::unique_ptr<DIR, int (*)(DIR*)> stream;
  std::string path;
  dev_t top_device = 0;
  std::vector<ListedName> names;  // listed, and in no step yet
  bool listed = false;
  bool passed_over = false;  // as it is another filesystem
  bool may_go = false;
  bool lost_entry = false;

  int descriptor() const { return dirfd(stream.get()); }
};

struct WalkStep {
  enum Kind {
    kFiles,  // gives `names`, a few of which none is a directory
    kEnter,  // gives the one directory in `names`
    kList,   // lists more of `directory`
    kLeave,  // comes after all that is in `entered`
  };

  Kind kind = kFiles;
  std::shared_ptr<OpenDirectory> directory;
  std::vector<ListedName> names;
  // The first of `names`, as far as they were examined ahead without a failure.
  std::vector<SourceFile> examined;
  std::shared_ptr<OpenDirectory> entered;
};

using WalkSteps = std::list<WalkStep>;

// Sets `entered` in a kEnter step, unless `found` is shunned, and returns the steps that follow it.
// The step for the top has no `directory`.
Result<WalkSteps> enter_directory(WalkStep& step, SourceFile& found, const WalkOptions& options);

// Lists on until `directory.names` has `most` names. A failure ends the listing.
Status list_names(OpenDirectory& directory, size_t most);

// Turns the names listed so far into steps: the files by name, the subdirectories by name, and a
// kList step if there may be more.
WalkSteps steps_for_names(const std::shared_ptr<OpenDirectory>& directory,
                          const WalkOptions& options);

}  // namespace packfs
