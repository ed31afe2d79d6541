#pragma once

// What import and verify share: their SOURCE.

#include "packer/fetching/remote_source.h"
#include "tools/commands/support/failure_list.h"
#include "tools/commands/support/patterns.h"

namespace packfs {

inline const Parameter kOneFileSystem{Parameter::Kind::kFlag, "--one-file-system",
                                      "do not enter other filesystems"};
inline const Parameter kAsDirectory{Parameter::Kind::kFlag, "--as-directory",
                                    "take a HAR or a folder of SequenceFiles as plain files"};
inline const Parameter kRemoveSource{Parameter::Kind::kFlag, "--remove-source",
                                     "delete each source file once its copy is verified"};

// SOURCE, TARGET, then `own`, then the options that choose and place what is in SOURCE.
std::vector<Parameter> source_parameters(const std::vector<Parameter>& own);

// For Command::around: refuses wrong usage and a missing SOURCE before a store is made. It turns
// a TARGET below a mountpoint into that mount and --into.
Result<int> check_source(const Arguments& typed, Console& console, const Runner& run);

struct OpenSource {
  std::unique_ptr<Source> source;
  std::shared_ptr<UnmatchedPatterns> unmatched;  // complete once the source has ended
  RemovableSource* directory = nullptr;          // null for an archive
  const RemoteSource* remote = nullptr;          // the same, if it is at a URL

  // Tells the user what only the whole source shows.
  void sum_up(Console& console, Json& json) const;
};
// Leaves out what the options exclude, and the store and its mount wherever they lie in it.
// `opens_late` is as in WalkOptions.
Result<OpenSource> open_source(const Session& session, WillRead will_read, bool opens_late = false);

// Reports what was done, even if `outcome` cut it short. Returns the exit status.
Result<int> report_transfer(Session& session, FailureList& failures, const Status& outcome,
                            Json& json, std::string& text);

}  // namespace packfs
