#pragma once

// What is behind connect_to_store and connect_to_tree.

#include "packer/objects/remote/connect.h"
#include "packer/objects/remote/remote_tree.h"
#include "packer/objects/remote/url.h"

namespace packfs {

Result<std::unique_ptr<ObjectStore>> open_s3_store(StoreUrl url, const RemoteOptions& options);
Result<std::unique_ptr<ObjectStore>> open_webhdfs_store(StoreUrl url, const RemoteOptions& options);

Result<std::unique_ptr<RemoteTree>> open_s3_tree(StoreUrl url, const RemoteOptions& options,
                                                 PathRange range);
Result<std::unique_ptr<RemoteTree>> open_webhdfs_tree(StoreUrl url, const RemoteOptions& options,
                                                      PathRange range);

}  // namespace packfs
