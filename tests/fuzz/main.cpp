// One libFuzzer program for all parsers; the variable PACKFS_FUZZ names the target.

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "tests/fuzz/targets.h"

namespace packfs::fuzz {
namespace {

using Target = void (*)(Input&);

Target chosen_target() {
  const std::map<std::string_view, Target> targets{{"acl", acl},
                                                   {"age_header", age_header},
                                                   {"archive", archive},
                                                   {"container", container},
                                                   {"har", har},
                                                   {"leaf", leaf},
                                                   {"leaf_rows", leaf_rows},
                                                   {"lists", lists},
                                                   {"log", log},
                                                   {"names", names},
                                                   {"options", options},
                                                   {"pattern", pattern},
                                                   {"position", position},
                                                   {"records", records},
                                                   {"remote", remote},
                                                   {"settings", settings},
                                                   {"table", table},
                                                   {"tar", tar},
                                                   {"text", text},
                                                   {"timeline", timeline},
                                                   {"transaction", transaction}};
  const char* name = std::getenv("PACKFS_FUZZ");
  if (name != nullptr && targets.contains(name)) return targets.at(name);
  fmt::print(stderr, "Set PACKFS_FUZZ to one of:\n");
  for (const auto& target : targets) fmt::print(stderr, "  {}\n", target.first);
  std::_Exit(2);
}

}  // namespace
}  // namespace packfs::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const auto target = packfs::fuzz::chosen_target();
  packfs::fuzz::Input input(bytes, size);
  target(input);
  return 0;
}
