#pragma once

#include <fmt/core.h>
#include <tl/expected.hpp>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace packfs {

// The code of an error that says stored bytes are wrong or missing. Trying again cannot help.
inline constexpr int kDamaged = EBADMSG;

// An errno value for programs and a sentence for people.
struct Error {
  int code = EIO;
  std::string message;
};

// A value or an Error. Ignoring one does not compile.
template <class T>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;

  bool failed_with(int code) const { return !this->has_value() && this->error().code == code; }
};

using Status = Result<void>;
using Failure = tl::unexpected<Error>;

inline Failure fail(Error error) { return Failure(std::move(error)); }

// A failure whose message is the system's text for `code`.
Failure fail(int code);

template <class... Args>
Failure fail(int code, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

// Whether an error was made that way: an ordinary refusal, such as of a name that exists.
bool is_plain(const Error& error);

// "cannot ACTION PATH: cause", from the current errno.
Failure fail_errno(std::string_view action, std::string_view path);

namespace detail {
inline void take(Status&& /*done*/) {}
template <class T>
T take(Result<T>&& result) {
  return std::move(*result);
}
}  // namespace detail

}  // namespace packfs

// Evaluates to the value of a Result, or returns its error from the enclosing function. In braces,
// let no member that owns memory come before it: Clang before 19 does not destroy that.
#define TRY(...) PACKFS_TRY(PACKFS_JOIN(tried_, __COUNTER__), __VA_ARGS__)
#define PACKFS_JOIN(a, b) PACKFS_JOIN_EXPANDED(a, b)
#define PACKFS_JOIN_EXPANDED(a, b) a##b
#define PACKFS_TRY(name, ...)                                  \
  __extension__({                                              \
    auto name = (__VA_ARGS__);                                 \
    if (!name) return ::packfs::fail(std::move(name.error())); \
    ::packfs::detail::take(std::move(name));                   \
  })
