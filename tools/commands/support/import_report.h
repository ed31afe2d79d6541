#pragma once

// What import and job share: the rule for names that exist, and the report.

#include "packer/transfer/import.h"
#include "tools/commands/support/command.h"

namespace packfs {

inline const Parameter kArchive{Parameter::Kind::kFlag, "--archive",
                                "compress with large frames and a high level"};
inline const Parameter kExisting{
    Parameter::Kind::kOption, "--existing",
    "for names that the store has: replace (the default), newer, skip or fail", "RULE"};

Result<Existing> rule_from(const Arguments& arguments);

// Adds the counts of files to `json`, and returns them as a line without its end.
std::string describe_import(const ImportReport& done, Json& json);

}  // namespace packfs
