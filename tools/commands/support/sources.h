#pragma once

// What import and verify share: their SOURCE.

#include "packer/interchange/directory_source.h"
#include "packer/transfer/verify.h"
#include "tools/commands/support/failure_list.h"

namespace packfs {

inline const Parameter kOneFileSystem{Parameter::Kind::kFlag, "--one-file-system",
                                      "do not enter other filesystems"};
inline const Parameter kRemoveSource{Parameter::Kind::kFlag, "--remove-source",
                                     "delete each source file once its copy is verified"};

// SOURCE, TARGET, then `own`, then the options that choose and place what is in SOURCE.
std::vector<Parameter> source_parameters(const std::vector<Parameter>& own);

// For Command::around: refuses wrong usage and a missing SOURCE before a store is made.
Result<int> check_source(const Arguments& arguments, Console& console, const Runner& run);

struct OpenSource {
  std::unique_ptr<Source> source;
  DirectorySource* directory = nullptr;  // null for an archive
};
// Leaves out what the options exclude, and the store and its mount wherever they lie in it.
Result<OpenSource> open_source(const Session& session);

// Verifies SOURCE, removes from it if asked to, and adds that to the report.
Status verify_source(Session& session, FailureList& failures, Json& json, std::string& text);

// Reports what was done, even if `outcome` cut it short. Returns the exit status.
Result<int> report_transfer(Session& session, FailureList& failures, const Status& outcome,
                            Json& json, std::string& text);

}  // namespace packfs
