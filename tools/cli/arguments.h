#pragma once

#include <string>
#include <vector>

#include "base/coding.h"
#include "base/result.h"

namespace packfs {

// The code of an error that is the user's wrong usage, for exit status 2.
inline constexpr int kWrongUsage = -1;

template <class T>
Result<T> as_usage(Result<T> result) {
  if (result.failed_with(EINVAL)) result.error().code = kWrongUsage;
  return result;
}

struct Parameter {
  // The first three are known by their places. kSeveral is any number of them, and comes last.
  enum class Kind : uint8_t { kRequired, kOptional, kSeveral, kFlag, kOption };

  Kind kind;
  std::string name;  // "TARGET", "--json" or "-f"
  std::string help;
  std::string value_name;      // of an option
  bool is_local_path = false;  // then it is made absolute, as the daemon is elsewhere
};

// What the parser, the help and the man pages know of a subcommand.
struct Syntax {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<Parameter> parameters;
};

struct Arguments {
  struct Given {
    std::string name, value;
    PACKFS_FIELDS(name, value)
  };

  std::string command;
  std::vector<Given> given;
  PACKFS_FIELDS(command, given)

  bool has(std::string_view name) const { return !all(name).empty(); }
  // The last value given; "" if none was.
  std::string get(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;
};

inline const Parameter kJson{Parameter::Kind::kFlag, "--json", "report as JSON"};

}  // namespace packfs
