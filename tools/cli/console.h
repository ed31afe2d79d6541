#pragma once

#include <string_view>

#include "base/result.h"

namespace packfs {

// Where a command's output goes: the terminal, or through the control socket to a client's.
class Console {
 public:
  virtual ~Console() = default;

  // To standard output. Fails once nobody reads it.
  virtual Status print(std::string_view text) = 0;
  // A line for standard error.
  virtual void complain(std::string_view line) = 0;
  // A line that the next replaces, shown on a terminal only.
  virtual void show_progress(std::string_view line) = 0;
  // Tells a consumer of the feed how far all that was printed has got.
  virtual void reached(std::string_view /*position*/) {}
  // The user's standard input, for a command that reads it; -1 if there is none.
  virtual int input() { return -1; }
  // Whether the user has asked to stop.
  virtual bool interrupted() = 0;
};

}  // namespace packfs
