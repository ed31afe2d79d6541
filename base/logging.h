#pragma once

// Messages for the operator. They go to standard error until redirected. Thread-safe.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace packfs {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

// For work whose failure has no caller to go to.
void log_failure(const Status& status);

// How many messages of that level there have been, shown or not.
uint64_t logged_count(LogLevel level);

// "debug", "info", "warning" or "error". Fails with EINVAL.
Result<LogLevel> parse_log_level(std::string_view name);

// Call these before any thread starts. The level starts as kInfo.
void set_log_level(LogLevel least);
void log_to_syslog();
// The file may be rotated at any time. What cannot be written to it goes to syslog.
Status log_to_file(const std::string& path);

}  // namespace packfs
