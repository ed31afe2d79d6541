#pragma once

// packfs throws nothing, but the standard library does: above all when memory or threads run out.

#include <exception>
#include <new>
#include <system_error>

#include "base/result.h"

namespace packfs {

// Calls `work`, which returns a Result, and makes an exception its failure.
template <class Work>
auto catching(Work&& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return fail(Error{ENOMEM, "out of memory"});  // short enough to need none
  } catch (const std::system_error& problem) {
    const bool no_thread = problem.code() == std::errc::resource_unavailable_try_again;
    return fail(EIO, "{}", no_thread ? "out of memory or threads" : problem.what());
  } catch (const std::exception& problem) {
    return fail(EIO, "an unexpected error: {}", problem.what());
  }
}

// For steps that must not be left half done in memory. An exception ends the process, and the next
// one recovers from the disk.
template <class Work>
void without_stopping(Work&& work) noexcept {
  work();
}

}  // namespace packfs
