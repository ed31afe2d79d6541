#include "packer/objects/remote/s3_client.h"

#include <openssl/evp.h>

#include <algorithm>
#include <utility>

#include "packer/objects/remote/aws_signature.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

// A bucket with Object Lock takes no object or part without a checksum, and the signature's does
// not count. This is the one that every server knows. It guards no secret, so FIPS need not apply.
std::string md5_in_base64(std::string_view bytes) {
  unsigned char digest[16] = {}, text[25];
  EVP_Q_digest(nullptr, "MD5", "-fips", bytes.data(), bytes.size(), digest, nullptr);
  return {text, text + EVP_EncodeBlock(text, digest, sizeof digest)};
}

bool is_among(std::string_view code, std::initializer_list<std::string_view> codes) {
  return std::ranges::find(codes, code) != codes.end();
}

// The code of an Error that says the credentials may be out of date.
constexpr int kKeyRefused = EKEYREJECTED;

int errno_of(const S3Request& request, const S3Reply& reply, const std::string& code) {
  if (code == "NoSuchKey") return ENOENT;
  if (code == "NoSuchUpload") return kUploadIsOver;
  // A PUT may be repeated after this, but a completion may not.
  if (code == "ConditionalRequestConflict")
    return request.method == "POST" ? kUploadIsOver : kTransient;
  if (code == "NoSuchBucket") return ENXIO;
  if (reply.status == 412 || code == "PreconditionFailed") return EEXIST;
  if (reply.status == 416) return ERANGE;
  if (is_among(code, {"ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired",
                      "InvalidAccessKeyId", "SignatureDoesNotMatch"})) {
    return kKeyRefused;
  }
  if (reply.status == 401 || reply.status == 403) return EACCES;
  if (reply.status == 501) return ENOTSUP;
  if (reply.status == 507) return ENOSPC;
  if (reply.transient() ||
      is_among(code,
               {"InternalError", "SlowDown", "ServiceUnavailable", "RequestTimeout",
                "IncompleteBody", "XAmzContentSHA256Mismatch", "BadDigest", "OperationAborted"})) {
    return kTransient;
  }
  return EIO;
}

}  // namespace

S3Client::S3Client(StoreUrl url, S3Endpoint endpoint, AwsProfile profile,
                   const RemoteOptions& options)
    : url_(std::move(url)),
      endpoint_(std::move(endpoint)),
      credentials_(std::move(profile), endpoint_, options),
      http_(options, endpoint_.ca_bundle) {}

std::string S3Client::url_of(std::string_view key) const {
  return fmt::format("s3://{}/{}", url_.hosts[0], key);
}

Result<S3Reply> S3Client::send(Http::Call& call, const S3Request& request) {
  const AwsKey key = TRY(credentials_.get());
  Result<S3Reply> reply = send_as(key, call, request);
  if (reply.failed_with(kKeyRefused)) {
    credentials_.distrust(key);
    if (const AwsKey fresh = TRY(credentials_.get()); fresh != key)
      reply = send_as(fresh, call, request);
  }
  if (reply.failed_with(kKeyRefused)) reply.error().code = EACCES;
  if (reply.failed_with(ENOENT) &&
      (request.key.empty() || !is_among(request.method, {"GET", "DELETE"}))) {
    reply.error().code = EIO;
  }
  return reply;
}

Result<S3Reply> S3Client::call(std::string_view action, const S3Request& request) {
  return http_.fetch<S3Reply>(action, [&](Http::Call& call) { return send(call, request); });
}

// Not by HEAD, whose reply cannot say whether it is the object or the bucket that is missing.
Result<S3ObjectStatus> S3Client::examine(Http::Call& call, const std::string& key) {
  auto reply = send(call, {"GET", key, {}, {"range: bytes=0-0"}});
  if (reply.failed_with(ERANGE)) reply = send(call, {"GET", key});  // it is empty
  if (!reply) return fail(reply.error());
  S3ObjectStatus status{reply->body.size(), reply->header("etag"), reply->header(kMarkHeader)};
  if (reply->status == 206) {
    const std::string range = reply->header("content-range");
    const auto size = parse_number(range.substr(range.find('/') + 1));
    if (!size) return fail(EIO, "the server does not give the object's size");
    status.size = *size;
  } else if (status.etag.empty()) {
    return fail(EIO, "{} does not answer as S3 does", endpoint_.bucket_url);
  }
  return status;
}

Result<S3Reply> S3Client::send_as(const AwsKey& key, Http::Call& call, const S3Request& request) {
  HttpRequest http{.method = request.method,
                   .url = endpoint_.bucket_url + "/" + percent_encode(request.key, "/"),
                   .headers = request.headers,
                   .body = request.body,
                   .most_reply_bytes = request.most_reply_bytes};
  for (char separator = '?'; const auto& [name, value] : request.query)
    http.url += std::exchange(separator, '&') + name + "=" + percent_encode(value);
  if (request.method == "PUT")
    http.headers.push_back("content-md5: " + md5_in_base64(request.body));
  sign_for_aws(http, key, endpoint_.region, "s3");

  S3Reply reply{TRY(call.send(http))};
  if (reply.ok() && request.document.empty()) return reply;
  const bool parsed = reply.xml.load_buffer(reply.body.data(), reply.body.size(),
                                            pugi::parse_default | pugi::parse_ws_pcdata_single);
  if (reply.ok() && parsed && reply.root().name() == request.document) return reply;
  // Completing an upload may fail after its status of 200 has been sent.
  const std::string code = reply.text("Code");
  if (reply.ok() && code.empty()) {
    return fail(parsed ? EIO : kTransient, "the reply of {} is not a whole {}",
                endpoint_.bucket_url, request.document);
  }
  std::string words = fmt::format("HTTP {} {} {}", reply.status, code, reply.text("Message"));
  const std::string region = first_of({reply.header("x-amz-bucket-region"), reply.text("Region")});
  if (!region.empty() && region != endpoint_.region && errno_of(request, reply, code) == EIO)
    words = fmt::format("set AWS_REGION={}: {}", region, words);
  return fail(errno_of(request, reply, code), "{}",
              quote_server(words, {key.session_token, key.secret, key.id}));
}

}  // namespace packfs
