#pragma once

#include <gtest/gtest.h>

#include <stdexcept>

#include "base/result.h"

namespace packfs {

template <class T>
testing::AssertionResult succeeded(const Result<T>& result) {
  if (result) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result.error().message;
}

// The value of a result. Throws its error's message, which fails the test.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::take(std::move(result));
}

// The errno value of a failure; 0 for a success.
template <class T>
int error_code(const Result<T>& result) {
  return result ? 0 : result.error().code;
}

}  // namespace packfs

#define ASSERT_OK(...) ASSERT_TRUE(::packfs::succeeded(__VA_ARGS__))
#define EXPECT_OK(...) EXPECT_TRUE(::packfs::succeeded(__VA_ARGS__))
