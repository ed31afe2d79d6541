#include "tools/cli/arguments.h"

namespace packfs {

std::vector<std::string> Arguments::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const Given& each : given) {
    if (each.name == name) values.push_back(each.value);
  }
  return values;
}

std::string Arguments::get(std::string_view name) const {
  return has(name) ? all(name).back() : "";
}

}  // namespace packfs
