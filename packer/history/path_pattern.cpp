#include "packer/history/path_pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <optional>

namespace packfs {
namespace {

// The length of the "[...]" that `pattern` starts with; 0 if it starts with none.
size_t bracket_length(std::string_view pattern) {
  if (!pattern.starts_with('[')) return 0;
  const size_t first = pattern.starts_with("[!") || pattern.starts_with("[^") ? 2 : 1;
  for (size_t at = first; at < pattern.size(); ++at) {
    if (pattern[at] == ']' && at > first) return at + 1;
    if (pattern[at] == '\\') {
      ++at;
    } else if (pattern.substr(at).starts_with("[:")) {
      at = std::min(pattern.find(']', at), pattern.size());
    }
  }
  return 0;
}

}  // namespace

PathPattern::Step PathPattern::take_step(std::string_view& pattern) {
  Step step{Step::Kind::kByte};
  size_t length = 1;
  if (pattern.starts_with('*')) {
    length = std::min(pattern.find_first_not_of('*'), pattern.size());
    step.kind = length == 1 ? Step::Kind::kStar : Step::Kind::kDoubleStar;
  } else if (pattern.starts_with('?')) {
    step.bytes.set().reset('/');
  } else if (const size_t bracket = bracket_length(pattern); bracket > 0) {
    length = bracket;
    const std::string set(pattern.substr(0, length));
    for (size_t byte = 1; byte < step.bytes.size(); ++byte) {
      const std::array<char, 2> name{static_cast<char>(byte)};
      step.bytes[byte] = fnmatch(set.c_str(), name.data(), FNM_PATHNAME) == 0;
    }
  } else {
    if (pattern.starts_with('\\') && pattern.size() > 1) length = 2;
    step.bytes.set(static_cast<uint8_t>(pattern[length - 1]));
  }
  pattern.remove_prefix(length);
  return step;
}

PathPattern::PathPattern(std::string text) : text_(std::move(text)) {
  std::string_view body = text_;
  const bool crosses_names = body.find("**") != std::string_view::npos;
  if (body.ends_with("/***")) body.remove_suffix(3);
  directories_only_ = body.ends_with('/');
  while (body.ends_with('/')) body.remove_suffix(1);
  while (body.starts_with("./")) body.remove_prefix(body.starts_with("././") ? 2 : 1);

  std::string whole(body);
  if (!body.starts_with('/') && !body.starts_with("**")) {
    const bool from_top = !crosses_names && body.find('/') != std::string_view::npos;
    whole.insert(0, from_top ? "/" : "**/");
  }
  std::string_view longest;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::string_view plain = rest.substr(0, rest.find_first_of("/*?[\\"));
    if (plain.size() > longest.size()) longest = plain;
    for (size_t left = std::max<size_t>(plain.size(), 1); left > 0; --left)
      steps_.push_back(take_step(rest));
  }
  needle_ = longest;
}

// After a mismatch the last `*` takes one byte more, or if it cannot, the last `**` does. No star
// before those can help.
bool PathPattern::matches(std::string_view path, bool is_directory) const {
  struct Place {
    size_t step = 0;
    size_t byte = 0;
  };
  if (path.empty() || path.find(needle_) == std::string_view::npos) return false;
  const size_t end = path.size() + 1;
  const auto byte_at = [&](size_t at) { return at == 0 ? '/' : path[at - 1]; };
  std::optional<Place> after_star, after_double_star;
  for (Place now;;) {
    if (now.step == steps_.size()) {
      if (now.byte == end ? is_directory || !directories_only_
                          : now.byte > 0 && byte_at(now.byte) == '/') {
        return true;
      }
    } else if (const Step& step = steps_[now.step++]; step.kind == Step::Kind::kStar) {
      after_star = now;
      continue;
    } else if (step.kind == Step::Kind::kDoubleStar) {
      after_double_star = now;
      after_star.reset();
      continue;
    } else if (now.byte < end && step.bytes[static_cast<uint8_t>(byte_at(now.byte))]) {
      ++now.byte;
      continue;
    }
    if (after_star && (after_star->byte == end || byte_at(after_star->byte) == '/'))
      after_star.reset();
    std::optional<Place>& retry = after_star ? after_star : after_double_star;
    if (!retry || retry->byte == end) return false;
    ++retry->byte;
    now = *retry;
  }
}

}  // namespace packfs
