#pragma once

// The stores behind open_remote_store.

#include "packer/remote/remote_store.h"
#include "packer/remote/url.h"

namespace packfs {

Result<std::unique_ptr<Store>> open_s3_store(StoreUrl url, const RemoteOptions& options);
Result<std::unique_ptr<Store>> open_webhdfs_store(StoreUrl url, const RemoteOptions& options);

}  // namespace packfs
