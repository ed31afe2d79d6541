#include "tools/cli/parser.h"

#include <CLI/CLI.hpp>

#include <filesystem>
#include <iostream>

#include "base/text.h"

namespace packfs {
namespace {

using enum Parameter::Kind;

void declare(CLI::App& app, const Syntax& command) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary);
  sub.footer("Example:\n  " + command.example);
  for (const Parameter& parameter : command.parameters) {
    if (parameter.kind == kFlag) {
      sub.add_flag(parameter.name)->description(parameter.help)->disable_flag_override();
      continue;
    }
    CLI::Option& option = *sub.add_option(parameter.name)->description(parameter.help);
    option.type_name(parameter.value_name)->required(parameter.kind == kRequired);
    if (parameter.kind == kSeveral)
      option.expected(0, -1)->allow_extra_args()->take_all()->option_text("...");
    if (parameter.kind == kOption) option.take_all()->option_text(parameter.value_name);
  }
}

// Leaves "-" and URLs as they are.
std::string absolute_path(const std::string& typed) {
  std::error_code problem;
  const std::string path = std::filesystem::absolute(typed, problem);
  return problem || typed == "-" || typed.find("://") != std::string::npos ? typed : path;
}

// CLI11 says what it did not expect, but not what might have been meant.
std::string hint_for(std::span<const Syntax> commands, const std::vector<std::string>& words) {
  if (words.empty()) return "";
  std::vector<std::string_view> names;
  const auto command = std::ranges::find(commands, words[0], &Syntax::name);
  if (command == commands.end()) {
    std::ranges::transform(commands, back_inserter(names), &Syntax::name);
    return fmt::format("there is no command '{}'{}", printable(words[0]),
                       suggestion(words[0], names));
  }
  std::ranges::transform(command->parameters, back_inserter(names), &Parameter::name);
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('='));
    if (name.starts_with("--") && name != "--" && std::ranges::count(names, name) == 0) {
      return fmt::format("there is no option '{}'{}", printable(name), suggestion(name, names));
    }
  }
  return "";
}

}  // namespace

std::variant<Arguments, int> parse_command_line(std::span<const Syntax> commands,
                                                std::vector<std::string> words, Console& console) {
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  CLI::App app(std::string(kProgramSummary), "packfs");
  app.set_version_flag("--version", "packfs " PACKFS_VERSION);
  app.require_subcommand(1);
  for (const Syntax& command : commands) declare(app, command);

  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& problem) {
    if (problem.get_exit_code() == 0) return app.exit(problem);
    const std::string hint = hint_for(commands, words);
    if (words.empty()) std::cerr << app.help();
    const bool in_command = !app.get_subcommands().empty();
    console.complain(
        fmt::format("{}\nSee 'packfs {}--help'.", hint.empty() ? problem.what() : hint,
                    in_command ? app.get_subcommands().front()->get_name() + " " : ""));
    return 2;
  }

  const CLI::App& chosen = *app.get_subcommands().front();
  Arguments arguments{chosen.get_name()};
  for (const Parameter& parameter :
       std::ranges::find(commands, arguments.command, &Syntax::name)->parameters) {
    for (const std::string& value : chosen.get_option(parameter.name)->results()) {
      arguments.given.push_back(
          {parameter.name, parameter.is_local_path ? absolute_path(value) : value});
    }
  }
  return arguments;
}

}  // namespace packfs
