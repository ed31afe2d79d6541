#pragma once

#include <optional>

#include "base/result.h"
#include "tools/cli/console.h"

namespace packfs {

// Runs a request in the store's daemon and returns its exit status; nothing if there is no daemon.
// Fails with ECONNRESET if the daemon ends first.
Result<std::optional<int>> run_in_daemon(const std::string& store, const std::string& request,
                                         Console& console);

// For a program that asks a daemon for itself, with no user watching.
class Transcript : public Console {
 public:
  Status print(std::string_view more) override {
    text += more;
    return {};
  }
  void complain(std::string_view line) override { complaint = line; }
  void show_progress(std::string_view /*line*/) override {}
  bool interrupted() override { return false; }

  std::string text, complaint;
};

}  // namespace packfs
