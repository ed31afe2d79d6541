#pragma once

#include <optional>
#include <string>

#include "packer/fetching/fetcher.h"

namespace packfs {

// The path of a store within a source, if it lies there. Both are URLs, which may call one server
// by two names. Fails with EINVAL if the source is the store, or lies in it.
Result<std::optional<std::string>> find_store_in_source(const std::string& source_url,
                                                        const std::string& store_url,
                                                        const FetchOptions& options);

}  // namespace packfs
