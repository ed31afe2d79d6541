#pragma once

// Messages for the operator. They go to standard error until redirected. Thread-safe.

#include <string>
#include <string_view>

#include "base/result.h"

namespace packfs {

void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

// For work whose failure has no caller to go to.
void log_failure(const Status& status);

// Call these before any thread starts.
void log_to_syslog();
Status log_to_file(const std::string& path);

}  // namespace packfs
