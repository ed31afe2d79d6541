#pragma once

#include "packer/objects/remote/s3_client.h"

namespace packfs {

// A range that is not empty, and lies within the object that `status` describes. Fails with ENOENT
// if the key has another object now, or none.
Result<std::string> read_s3_range(S3Client& client, const std::string& key,
                                  const S3ObjectStatus& status, uint64_t offset, size_t count);

}  // namespace packfs
