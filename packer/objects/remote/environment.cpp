#include "packer/objects/remote/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "base/disk.h"
#include "base/text.h"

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

std::string anchored_name(std::string_view name) {
  name = trim(name);
  if (name.starts_with("FILE:")) return "FILE:" + anchored(std::string(name.substr(5)));
  return name.find(':') == std::string_view::npos ? anchored(std::string(name)) : std::string(name);
}

void anchor_variables() {
  for (const char* name :
       {"AWS_CA_BUNDLE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE", "PACKFS_HDFS_CA_BUNDLE", "PACKFS_HDFS_TOKEN_FILE"}) {
    if (const char* path = std::getenv(name)) setenv(name, anchored(path).c_str(), 1);
  }
  for (const char* name : {"KRB5_CLIENT_KTNAME", "KRB5_CONFIG", "KRB5CCNAME"}) {
    if (const char* path = std::getenv(name)) setenv(name, anchored_name(path).c_str(), 1);
  }
}

Result<std::string> read_secret(const std::string& path, std::string_view setting) {
  const auto text = system_disk().read_file(path);
  if (!text) return fail(EACCES, "{}: {}", setting, text.error().message);
  const std::string_view secret =
      trim(std::string_view(*text).substr(text->starts_with("\xEF\xBB\xBF") ? 3 : 0));
  if (secret.empty()) return fail(EACCES, "{}: {} is empty", setting, printable(path));
  return std::string(secret);
}

}  // namespace packfs
