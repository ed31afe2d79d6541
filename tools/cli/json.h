#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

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

}  // namespace packfs
