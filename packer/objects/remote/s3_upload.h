#pragma once

#include <memory>
#include <string>

#include "packer/objects/remote/s3_client.h"

namespace packfs {

// One conditional PUT or, for a large object, a multipart upload with one part in memory.
std::unique_ptr<Upload> start_s3_upload(std::shared_ptr<S3Client> client, std::string key);

// One attempt to abort a multipart upload. Succeeds if there is no such upload.
Status abort_s3_upload(S3Client& client, Http::Call& call, const std::string& key,
                       const std::string& id);

}  // namespace packfs
