#pragma once

#include <pugixml.hpp>

#include <map>
#include <string>
#include <vector>

#include "packer/objects/remote/aws_credentials.h"
#include "packer/objects/remote/http.h"
#include "packer/objects/remote/url.h"

namespace packfs {

// The code of an Error that says a multipart upload is finished, aborted or spoilt by a conflict.
inline constexpr int kUploadIsOver = ESTALE;

// Its value tells an upload whose reply was lost from that of a rival.
inline constexpr char kMarkHeader[] = "x-amz-meta-packfs-upload";

struct S3Request {
  std::string method;
  std::string key;                           // "" for the bucket
  std::map<std::string, std::string> query;  // sorted, as the signature needs it
  std::vector<std::string> headers;          // with names in lower case
  std::string_view body;
  std::string document;  // the root element of a good reply, if that is XML
  uint64_t most_reply_bytes = 64 * kMiB;
};

struct S3Reply : HttpReply {
  pugi::xml_document xml;

  pugi::xml_node root() const { return xml.document_element(); }
  std::string text(const char* child) const { return root().child_value(child); }
};

struct S3ObjectStatus {
  uint64_t size = 0;
  std::string etag, mark;
};

// Makes signed requests to one bucket, and turns its refusals into errors. Thread-safe.
class S3Client {
 public:
  S3Client(StoreUrl url, S3Endpoint endpoint, AwsProfile profile, const RemoteOptions& options);

  Http& http() { return http_; }
  // Of an object or folder below the URL's prefix.
  std::string key_of(std::string_view name) const { return url_.path_of(name); }
  std::string url_of(std::string_view key) const;

  // One attempt, which gives only good replies. ENOENT is for reading and removing an object alone.
  Result<S3Reply> send(Http::Call& call, const S3Request& request);
  // One request, with its retries.
  Result<S3Reply> call(std::string_view action, const S3Request& request);
  // One attempt. Fails with ENOENT if there is no such object.
  Result<S3ObjectStatus> examine(Http::Call& call, const std::string& key);

 private:
  Result<S3Reply> send_as(const AwsKey& key, Http::Call& call, const S3Request& request);

  const StoreUrl url_;
  const S3Endpoint endpoint_;
  AwsCredentials credentials_;
  Http http_;
};

}  // namespace packfs
