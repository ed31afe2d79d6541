#include "base/result.h"

#include <system_error>

namespace packfs {

Failure fail(int code) { return fail(Error{code, std::generic_category().message(code)}); }

bool is_plain(const Error& error) { return error.message == fail(error.code).value().message; }

Failure fail_errno(std::string_view action, std::string_view path) {
  const int code = errno;
  return fail(code, "cannot {} {}: {}", action, path, std::generic_category().message(code));
}

}  // namespace packfs
