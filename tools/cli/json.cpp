#include "tools/cli/json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace packfs {
namespace {

using Value = nlohmann::ordered_json;

std::string dump(const Value& value, int indent) {
  return value.dump(indent, ' ', false, Value::error_handler_t::replace) + "\n";
}

}  // namespace

Json::Json() : value_(std::make_unique<Value>(Value::object())) {}
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

Json& Json::number(const std::string& name, uint64_t value) {
  (*value_)[name] = value;
  return *this;
}

Json& Json::real(const std::string& name, double value) {
  (*value_)[name] = value;
  return *this;
}

Json& Json::flag(const std::string& name, bool value) {
  (*value_)[name] = value;
  return *this;
}

Json& Json::text(const std::string& name, std::string_view value) {
  (*value_)[name] = value;
  if (is_utf8(value)) return *this;
  (*value_)[name + "_hex"] = to_hex(value);
  return *this;
}

Json& Json::texts(const std::string& name, const std::vector<std::string>& values) {
  (*value_)[name] = values;
  return *this;
}

Json& Json::object(const std::string& name, const Json& value) {
  (*value_)[name] = *value.value_;
  return *this;
}

Json& Json::objects(const std::string& name, const std::vector<Json>& values) {
  Value& array = (*value_)[name] = Value::array();
  for (const Json& value : values) array.push_back(*value.value_);
  return *this;
}

std::string Json::line() const { return dump(*value_, -1); }
std::string Json::indented() const { return dump(*value_, 2); }

}  // namespace packfs
