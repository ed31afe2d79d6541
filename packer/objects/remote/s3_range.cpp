#include "packer/objects/remote/s3_range.h"

namespace packfs {

Result<std::string> read_s3_range(S3Client& client, const std::string& key,
                                  const S3ObjectStatus& status, uint64_t offset, size_t count) {
  const std::string range = fmt::format("{}-{}", offset, offset + count - 1);
  const S3Request request{.method = "GET",
                          .key = key,
                          .headers = {"range: bytes=" + range},
                          .most_reply_bytes = count + kMiB};
  return client.http().fetch<std::string>(
      "read " + printable(client.url_of(key)), [&](Http::Call& call) -> Result<std::string> {
        auto reply = client.send(call, request);
        if (!reply && !reply.failed_with(ERANGE)) return fail(reply.error());
        if (!reply || (reply->header("etag") != status.etag && !reply->header("etag").empty()))
          return fail(ENOENT, "it was removed, and another object has its name");
        if (reply->status == 206
                ? reply->header("content-range") != fmt::format("bytes {}/{}", range, status.size)
                : count != status.size || reply->header("etag").empty()) {
          return fail(EIO, "the server did not send the range that was asked for");
        }
        if (reply->body.size() != count) return fail(kTransient, "the reply has the wrong length");
        return std::move(reply->body);
      });
}

}  // namespace packfs
