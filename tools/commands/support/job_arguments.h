#pragma once

// What the commands of a job share. Paths and receipts pass between them in hexadecimal, a line
// each.

#include "packer/format/job_names.h"
#include "tools/commands/support/command.h"

namespace packfs {

// Of the argument JOB.
Result<JobId> job_from(const Arguments& arguments);
// An option's value, which must be above 0.
Result<uint64_t> count_from(const Arguments& arguments, std::string_view option, uint64_t usual);
// Of the argument SOURCE, which must name loose files at a URL.
Result<std::string> source_url_from(const Arguments& arguments);

// The lines of the user's standard input, decoded.
Result<std::vector<std::string>> read_hex_lines(Console& console);

}  // namespace packfs
