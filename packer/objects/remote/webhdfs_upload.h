#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "packer/objects/remote/webhdfs_client.h"

namespace packfs {

// The end of a file's name until it is whole.
inline constexpr std::string_view kUnfinishedSuffix = ".unfinished";

// One CREATE under a temporary name, then a RENAME, which never replaces a file. APPEND cannot be
// repeated safely, so a large object waits in a local file until it is whole.
std::unique_ptr<Upload> start_webhdfs_upload(std::shared_ptr<WebHdfsClient> client,
                                             std::string name);

}  // namespace packfs
