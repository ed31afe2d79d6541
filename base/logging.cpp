#include "base/logging.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

namespace packfs {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("packfs", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("packfs: %l: %v");
    made.flush_on(spdlog::level::info);
    return made;
  }();
  return instance;
}

}  // namespace

void log_info(std::string_view message) { logger().info(message); }
void log_warning(std::string_view message) { logger().warn(message); }
void log_error(std::string_view message) { logger().error(message); }

void log_failure(const Status& status) {
  if (!status) log_error(status.error().message);
}

void log_to_syslog() {
  logger().sinks().push_back(
      std::make_shared<spdlog::sinks::syslog_sink_mt>("packfs", LOG_PID, LOG_DAEMON, false));
}

Status log_to_file(const std::string& path) {
  try {
    logger().sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path));
  } catch (const spdlog::spdlog_ex& problem) {
    return fail(EIO, "{}", problem.what());
  }
  return {};
}

}  // namespace packfs
