#pragma once

// The stores behind connect_to_store.

#include "packer/objects/remote/connect.h"
#include "packer/objects/remote/url.h"

namespace packfs {

Result<std::unique_ptr<ObjectStore>> open_s3_store(StoreUrl url, const RemoteOptions& options);
Result<std::unique_ptr<ObjectStore>> open_webhdfs_store(StoreUrl url, const RemoteOptions& options);

}  // namespace packfs
