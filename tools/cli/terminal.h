#pragma once

#include "tools/cli/console.h"

namespace packfs {

// The process's own standard output and error. Once a command has asked whether it is interrupted,
// the first Ctrl-C is left to it; any other ends the process, which is as safe as a crash.
class Terminal final : public Console {
 public:
  ~Terminal() override { show_progress(""); }

  Status print(std::string_view text) override;
  void complain(std::string_view line) override;
  void show_progress(std::string_view line) override;
  int input() override { return 0; }
  bool interrupted() override;

 private:
  bool showing_progress_ = false;
  bool listening_ = false;
};

}  // namespace packfs
