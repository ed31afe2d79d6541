#include "tools/terminal.h"

#include <unistd.h>

#include <csignal>

namespace packfs {
namespace {

volatile std::sig_atomic_t interrupt_seen = 0;

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
    if (written < 0) return false;
    text.remove_prefix(written);
  }
  return true;
}

}  // namespace

Status Terminal::print(std::string_view text) {
  show_progress("");
  if (!write_all(STDOUT_FILENO, text)) return fail_errno("write to", "standard output");
  return {};
}

void Terminal::complain(std::string_view line) {
  show_progress("");
  write_all(STDERR_FILENO, fmt::format("packfs: {}\n", line));
}

void Terminal::show_progress(std::string_view line) {
  if ((line.empty() && !showing_progress_) || isatty(STDERR_FILENO) == 0) return;
  showing_progress_ = !line.empty();
  write_all(STDERR_FILENO, fmt::format("\r{}\x1b[K", line));
}

bool Terminal::interrupted() {
  if (!std::exchange(listening_, true)) {
    struct sigaction action {};
    action.sa_handler = [](int) { interrupt_seen = 1; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
  }
  return interrupt_seen != 0;
}

}  // namespace packfs
