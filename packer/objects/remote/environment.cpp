#include "packer/objects/remote/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

namespace packfs {
namespace {

std::string own_account(char* passwd::*field) {
  passwd entry{};
  passwd* found = nullptr;
  char strings[16384];
  getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found);
  return found != nullptr ? found->*field : "";
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string first_of(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

std::string login_name() { return own_account(&passwd::pw_name); }

std::string home_directory() {
  const std::string home = variable("HOME");
  return home.starts_with('/') ? home : first_of({own_account(&passwd::pw_dir), home});
}

std::string anchored(const std::string& path) {
  if (path.starts_with("~/")) return home_directory() + path.substr(1);
  if (path.empty() || path.starts_with('/')) return path;
  const std::unique_ptr<char, void (*)(void*)> here(get_current_dir_name(), std::free);
  return here ? here.get() + ("/" + path) : path;
}

}  // namespace packfs
