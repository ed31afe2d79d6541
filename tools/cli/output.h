#pragma once

#include "base/progress.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/json.h"

namespace packfs {

// Prints whichever of the two was asked for, and returns `status`.
Result<int> report(Console& console, const Arguments& arguments, const Json& json,
                   std::string_view text, int status = 0);

// For output of any length. Fails with ECANCELED after Ctrl-C.
class BufferedOutput {
 public:
  explicit BufferedOutput(Console& console) : console_(console) {}

  Status add(std::string_view text);
  Status flush();

 private:
  Console& console_;
  std::string buffer_;
};

// Shows progress a few times a second, and fails with ECANCELED after Ctrl-C.
Progress progress_on(Console& console);

}  // namespace packfs
