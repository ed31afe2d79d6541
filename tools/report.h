#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>

#include "base/calendar.h"
#include "packer/maintenance/repacker.h"
#include "tools/command.h"

namespace packfs {

// A JSON object. It keeps the library's large header out of the commands.
class Json {
 public:
  Json();
  Json(Json&&) noexcept;
  Json& operator=(Json&&) noexcept;
  ~Json();

  Json& number(const std::string& name, uint64_t value);
  Json& real(const std::string& name, double value);
  Json& flag(const std::string& name, bool value);
  // Bytes that are not UTF-8 show as U+FFFD, and then NAME_hex holds the exact value.
  Json& text(const std::string& name, std::string_view value);
  Json& texts(const std::string& name, const std::vector<std::string>& values);
  Json& object(const std::string& name, const Json& value);
  Json& objects(const std::string& name, const std::vector<Json>& values);

  // Both end in a newline.
  std::string line() const;
  std::string indented() const;

 private:
  std::unique_ptr<nlohmann::ordered_json> value_;
};

// Prints whichever of the two was asked for, and returns `status`.
Result<int> report(Console& console, const Arguments& arguments, const Json& json,
                   std::string_view text, int status = 0);
inline Result<int> report(Session& session, const Json& json, std::string_view text,
                          int status = 0) {
  return report(session.console, session.arguments, json, text, status);
}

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

std::vector<Json> damage_as_json(const std::vector<Damage>& damage);
std::string damage_as_text(std::string_view label, const std::vector<Damage>& damage);

}  // namespace packfs
