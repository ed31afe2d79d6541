#pragma once

#include "tools/commands/support/sources.h"

namespace packfs {

Result<OpenSource> open_source_to_verify(const Session& session);

// Verifies SOURCE, removes from it if asked to, and adds that to the report.
Status verify_source(Session& session, const OpenSource& opened, FailureList& failures, Json& json,
                     std::string& text);

}  // namespace packfs
