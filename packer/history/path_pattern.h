#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace packfs {

// A shell pattern for paths that are relative to a top (docs/archiving.md, "Patterns").
//
// `?`, `[a-z]` and `*` match bytes within one name, `**` matches slashes too, and a backslash takes
// the next byte as it is. A pattern starts at the top if it begins with `/` or `./`, or has a slash
// inside and no `**`; any other may start at any name. One that ends in `/` or `/***` matches only
// directories. What matches a directory matches all below it. Every text is a valid pattern.
class PathPattern {
 public:
  explicit PathPattern(std::string text);

  const std::string& text() const { return text_; }
  // Never true of the top itself, which is "".
  bool matches(std::string_view path, bool is_directory) const;

 private:
  struct Step {
    enum class Kind : uint8_t { kByte, kStar, kDoubleStar };

    Kind kind;
    std::bitset<256> bytes;  // that a kByte takes
  };

  static Step take_step(std::string_view& pattern);

  std::string text_;
  std::vector<Step> steps_;  // for a path with a slash put in front
  std::string needle_;       // which every match contains, so that most others fail fast
  bool directories_only_ = false;
};

}  // namespace packfs
