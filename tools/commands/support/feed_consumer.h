#pragma once

#include "tools/commands/support/command.h"

namespace packfs {

// How the consumer's side tells the store's where to resume.
inline constexpr std::string_view kPositionArgument = "position";

// The part of 'packfs changes' that runs as the user and not in the daemon: the cursor file, and
// following. The cursor moves only after the events before it have been written out.
Result<int> consume_feed(const Arguments& arguments, Console& console, const Runner& run_on_store);

}  // namespace packfs
