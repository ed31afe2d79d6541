#include "base/logging.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>
#include <sys/stat.h>

#include <array>

#include "base/descriptor.h"
#include "base/text.h"

namespace packfs {
namespace {

struct Level {
  std::string_view name;
  spdlog::level::level_enum in_spdlog;
};

// By LogLevel.
constexpr std::array<Level, 4> kLevels{{{"debug", spdlog::level::debug},
                                        {"info", spdlog::level::info},
                                        {"warning", spdlog::level::warn},
                                        {"error", spdlog::level::err}}};
std::array<std::atomic<uint64_t>, kLevels.size()> message_counts;

spdlog::sink_ptr syslog_sink() {
  static const auto sink =
      std::make_shared<spdlog::sinks::syslog_sink_mt>("packfs", LOG_PID, LOG_DAEMON, false);
  return sink;
}

Descriptor open_to_append(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640));
}

// Opens the file for each message, so that rotating it takes no signal.
class FileSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit FileSink(std::string path) : path_(std::move(path)) {
    set_pattern("%Y-%m-%dT%H:%M:%S.%e%z packfs[%P]: %l: %v");
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    const Descriptor file = open_to_append(path_);
    if (!file || write(file.get(), line.data(), line.size()) != std::ssize(line)) {
      syslog_sink()->log(message);
    }
  }
  void flush_() override {}

  const std::string path_;
};

// The journal would take all of standard error for one level.
bool stderr_is_journal() {
  const char* const stream = getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    if (stderr_is_journal()) return spdlog::logger("packfs", syslog_sink());
    spdlog::logger made("packfs", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("packfs: %l: %v");
    return made;
  }();
  return instance;
}

void log_at(LogLevel level, std::string_view message) {
  ++message_counts[static_cast<size_t>(level)];
  logger().log(kLevels[static_cast<size_t>(level)].in_spdlog, message);
}

}  // namespace

void log_debug(std::string_view message) { log_at(LogLevel::kDebug, message); }
void log_info(std::string_view message) { log_at(LogLevel::kInfo, message); }
void log_warning(std::string_view message) { log_at(LogLevel::kWarning, message); }
void log_error(std::string_view message) { log_at(LogLevel::kError, message); }

void log_failure(const Status& status) {
  if (!status) log_error(status.error().message);
}

uint64_t logged_count(LogLevel level) { return message_counts[static_cast<size_t>(level)]; }

Result<LogLevel> parse_log_level(std::string_view name) {
  for (size_t level = 0; level < kLevels.size(); ++level) {
    if (kLevels[level].name == lower_case(name)) return static_cast<LogLevel>(level);
  }
  return fail(EINVAL, "'{}' is not a log level: debug, info, warning or error", printable(name));
}

void set_log_level(LogLevel least) {
  logger().set_level(kLevels[static_cast<size_t>(least)].in_spdlog);
}

void log_to_syslog() {
  if (logger().sinks().front() != syslog_sink()) logger().sinks().push_back(syslog_sink());
}

Status log_to_file(const std::string& path) {
  if (!open_to_append(path)) return fail_errno("write the log to", path);
  logger().sinks().push_back(std::make_shared<FileSink>(path));
  return {};
}

}  // namespace packfs
