#pragma once

#include <span>
#include <variant>

#include "tools/cli/arguments.h"
#include "tools/cli/console.h"

namespace packfs {

inline constexpr std::string_view kProgramSummary =
    "A directory for millions of small files, kept in a few large containers";

// Parses the words after the program's name. Where that is all there is to do, as for help or wrong
// usage, it prints what it must and gives the exit status instead.
std::variant<Arguments, int> parse_command_line(std::span<const Syntax> commands,
                                                std::vector<std::string> words, Console& console);

}  // namespace packfs
