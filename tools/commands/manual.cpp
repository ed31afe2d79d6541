// Man pages and bash completion, made from the same commands as the help.

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "tools/cli/parser.h"
#include "tools/commands/commands.h"

namespace packfs {
namespace {

bool is_dashed(const Parameter& parameter) { return parameter.name.starts_with('-'); }

std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '\n':
        escaped += "\n\\&";
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

std::string page_start(std::string_view name, int section, std::string_view summary) {
  return fmt::format(".TH {0} {1} \"\" \"packfs {2}\"\n.ad l\n.nh\n.SH NAME\n{0} \\- {3}\n", name,
                     section, PACKFS_VERSION, roff(summary));
}

std::string page_entry(std::string_view term, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(meaning));
}

std::string command_page(const Command& command) {
  std::string synopsis;
  std::string entries;
  for (const Parameter& parameter : command.parameters) {
    std::string term(trim(parameter.name + " " + parameter.value_name));
    if (parameter.kind == Parameter::Kind::kSeveral) term += "...";
    synopsis += parameter.kind == Parameter::Kind::kRequired ? " " + term : " [" + term + "]";
    entries += page_entry(term, parameter.help);
  }
  return page_start("packfs-" + command.name, 1, command.summary) +
         fmt::format(
             ".SH SYNOPSIS\n\\fBpackfs {}\\fR{}\n.SH OPTIONS\n{}.SH EXAMPLE\n{}\n"
             ".SH SEE ALSO\n.BR packfs (1)\n",
             command.name, roff(synopsis), entries, roff(command.example));
}

std::string main_page() {
  std::string page = page_start("packfs", 1, kProgramSummary) +
                     ".SH SYNOPSIS\n\\fBpackfs\\fR COMMAND [ARGUMENT...]\n.SH COMMANDS\n"
                     "Each has a page of its own, such as \\fBpackfs\\-mount\\fR(1).\n";
  for (const Command& command : all_commands()) page += page_entry(command.name, command.summary);
  return page + ".SH EXIT STATUS\n" + page_entry("0", "done") +
         page_entry("1", "failed, or found damage") + page_entry("2", "wrong usage") +
         ".SH SEE ALSO\n.BR packfs.conf (5),\n.BR mount.packfs (8),\n"
         "and the manual in /usr/share/doc/packfs\n";
}

std::string settings_page() {
  std::string page =
      page_start("packfs.conf", 5, "the settings of a packfs store") +
      ".SH DESCRIPTION\nThe file lies in the store, and has one NAME = VALUE a line.\n"
      "Edit it while the store is not mounted, or use \\fBpackfs\\-config\\fR(1).\n"
      ".SH SETTINGS AND THEIR DEFAULTS\n";
  for (const Setting& setting : all_settings()) {
    page += page_entry(fmt::format("{} = {}", setting.name, setting.get({})), setting.meaning);
  }
  return page + ".SH SEE ALSO\n.BR packfs (1)\n";
}

// Where it offers nothing, bash completes file names.
constexpr std::string_view kCompletionScript =
    R"(# bash completion for packfs, written by 'packfs manual'
_packfs() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} head='' choices=''
  if ((COMP_CWORD == 1)); then
    choices='--help --version {commands}'
  elif [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == -o ]]; then
    [[ $word != *,* ]] || head=${{word%,*}},
    choices='{mount_options}'
    compopt -o nospace 2>/dev/null
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{cases}    esac
  elif [[ ${{COMP_WORDS[1]}} == config ]] && ((COMP_CWORD == 3)); then
    choices='{settings}'
  fi
  mapfile -t COMPREPLY < <(compgen -P "$head" -W "$choices" -- "${{word#"$head"}}")
}}
complete -o default -F _packfs packfs
)";

std::string completion() {
  std::vector<std::string_view> commands, settings;
  std::string cases;
  for (const Command& command : all_commands()) {
    commands.push_back(command.name);
    cases += fmt::format("      {}) choices='--help", command.name);
    for (const Parameter& parameter : command.parameters) {
      if (is_dashed(parameter)) cases += " " + parameter.name;
    }
    cases += "' ;;\n";
  }
  for (const Setting& setting : all_settings()) settings.push_back(setting.name);
  return fmt::format(kCompletionScript, fmt::arg("commands", fmt::join(commands, " ")),
                     fmt::arg("mount_options", fmt::join(mount_option_names(), " ")),
                     fmt::arg("cases", cases), fmt::arg("settings", fmt::join(settings, " ")));
}

Status write_public_file(const std::filesystem::path& path, const std::string& text) {
  std::error_code problem;
  std::filesystem::create_directories(path.parent_path(), problem);
  if (problem) return fail(problem.value(), "cannot write {}: {}", path.c_str(), problem.message());
  if (!(std::ofstream(path) << text << std::flush)) return fail_errno("write", path.c_str());
  return {};
}

Result<int> run_manual(const Arguments& arguments, Console& /*console*/) {
  const std::filesystem::path share = arguments.get("DIR");
  TRY(write_public_file(share / "man/man1/packfs.1", main_page()));
  for (const Command& command : all_commands()) {
    TRY(write_public_file(share / fmt::format("man/man1/packfs-{}.1", command.name),
                          command_page(command)));
  }
  TRY(write_public_file(share / "man/man5/packfs.conf.5", settings_page()));
  TRY(write_public_file(share / "bash-completion/completions/packfs", completion()));
  return 0;
}

}  // namespace

Command manual_command() {
  return {.name = "manual",
          .summary = "Write the man pages and the bash completion",
          .example = "packfs manual ~/.local/share",
          .parameters = {{Parameter::Kind::kRequired, "DIR",
                          "gets the folders man and bash-completion"}},
          .alone = run_manual};
}

}  // namespace packfs
