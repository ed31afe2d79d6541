#include "tools/cli/terminal.h"

#include <unistd.h>

#include <csignal>

#include "base/descriptor.h"

namespace packfs {
namespace {

volatile std::sig_atomic_t interrupt_seen = 0;

void tell(std::string_view text) { std::ignore = write_all(STDERR_FILENO, text, "standard error"); }

}  // namespace

Status Terminal::print(std::string_view text) {
  show_progress("");
  return write_all(STDOUT_FILENO, text, "standard output");
}

void Terminal::complain(std::string_view line) {
  show_progress("");
  tell(fmt::format("packfs: {}\n", line));
}

void Terminal::show_progress(std::string_view line) {
  if ((line.empty() && !showing_progress_) || isatty(STDERR_FILENO) == 0) return;
  showing_progress_ = !line.empty();
  tell(fmt::format("\r{}\x1b[K", line));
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
