#include <openssl/sha.h>
#include <pugixml.hpp>

#include <algorithm>
#include <sstream>

#include "base/random.h"
#include "packer/objects/remote/aws_credentials.h"
#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/environment.h"
#include "packer/objects/remote/http.h"

namespace packfs {
namespace {

constexpr uint64_t kPartBytes = 16 * kMiB;
// Parts grow, so that the 10,000 that S3 allows hold about a terabyte.
constexpr size_t kPartsPerDoubling = 2000;
// Tells an upload whose reply was lost from that of a rival.
const std::string kMarkHeader = "x-amz-meta-packfs-upload";
const std::string kIfAbsent = "if-none-match: *";

struct S3Request {
  std::string method;
  std::string key;                           // "" for the bucket
  std::map<std::string, std::string> query;  // sorted, as the signature needs it
  std::vector<std::string> headers;
  std::string_view body;
  std::string document;  // the root element of a good reply, if that is XML
  uint64_t most_reply_bytes = 64 * kMiB;
};

struct S3Reply : HttpReply {
  pugi::xml_document xml;

  pugi::xml_node root() const { return xml.document_element(); }
  std::string text(const char* child) const { return root().child_value(child); }
};

struct ObjectStatus {
  uint64_t size = 0;
  std::string etag, mark;
};

std::string sha256(std::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  std::string hex;
  for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

bool is_among(std::string_view code, std::initializer_list<std::string_view> codes) {
  return std::ranges::find(codes, code) != codes.end();
}

// The code of an Error that says the credentials may be out of date.
constexpr int kKeyRefused = EKEYREJECTED;
constexpr int kNoSuchUpload = ESTALE;

int errno_of(const S3Reply& reply, const std::string& code) {
  if (code == "NoSuchKey") return ENOENT;
  if (code == "NoSuchUpload") return kNoSuchUpload;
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
      is_among(code, {"InternalError", "SlowDown", "ServiceUnavailable", "RequestTimeout",
                      "IncompleteBody", "XAmzContentSHA256Mismatch", "OperationAborted",
                      "ConditionalRequestConflict"})) {
    return kTransient;
  }
  return EIO;
}

// Requests to one bucket.
class Bucket {
 public:
  Bucket(StoreUrl url, S3Endpoint endpoint, AwsProfile profile, const RemoteOptions& options)
      : url_(std::move(url)),
        endpoint_(std::move(endpoint)),
        credentials_(std::move(profile), options),
        http_(options, endpoint_.ca_bundle) {}

  Http& http() { return http_; }
  std::string key_of(std::string_view name) const { return url_.path_of(name); }
  std::string url_of(std::string_view key) const {
    return fmt::format("s3://{}/{}", url_.hosts[0], key);
  }

  // Gives only good replies. ENOENT is for reading and removing an object alone.
  Result<S3Reply> send(Http::Call& call, const S3Request& request) {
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

  // One request, with its retries.
  Result<S3Reply> call(std::string_view action, const S3Request& request) {
    return http_.fetch<S3Reply>(action, [&](Http::Call& call) { return send(call, request); });
  }

  // Not by HEAD, whose reply cannot say whether it is the object or the bucket that is missing.
  Result<ObjectStatus> examine(Http::Call& call, const std::string& key) {
    auto reply = send(call, {"GET", key, {}, {"range: bytes=0-0"}});
    if (reply.failed_with(ERANGE)) reply = send(call, {"GET", key});  // it is empty
    if (!reply) return fail(reply.error());
    ObjectStatus status{reply->body.size(), reply->header("etag"), reply->header(kMarkHeader)};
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

 private:
  Result<S3Reply> send_as(const AwsKey& key, Http::Call& call, const S3Request& request) {
    HttpRequest http{.method = request.method,
                     .url = endpoint_.bucket_url + "/" + percent_encode(request.key, "/"),
                     .headers = request.headers,
                     .body = request.body,
                     .signer = HttpRequest::Signer{endpoint_.region, key.id, key.secret},
                     .most_reply_bytes = request.most_reply_bytes};
    for (char separator = '?'; const auto& [name, value] : request.query)
      http.url += std::exchange(separator, '&') + name + "=" + percent_encode(value);
    http.headers.push_back("x-amz-content-sha256: " + sha256(request.body));
    if (!key.session_token.empty())
      http.headers.push_back("x-amz-security-token: " + key.session_token);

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
    const std::string region =
        first_of({reply.header("x-amz-bucket-region"), reply.text("Region")});
    if (!region.empty() && region != endpoint_.region && errno_of(reply, code) == EIO)
      words = fmt::format("set AWS_REGION={}: {}", region, words);
    return fail(errno_of(reply, code), "{}",
                quote_server(words, {key.session_token, key.secret, key.id}));
  }

  const StoreUrl url_;
  const S3Endpoint endpoint_;
  AwsCredentials credentials_;
  Http http_;
};

Status abort_upload(Bucket& bucket, Http::Call& call, const std::string& key,
                    const std::string& id) {
  const auto reply = bucket.send(call, {"DELETE", key, {{"uploadId", id}}});
  if (reply || reply.failed_with(kNoSuchUpload) || reply.failed_with(ENOENT)) return {};
  return fail(reply.error());
}

class S3Object final : public Readable {
 public:
  S3Object(std::shared_ptr<Bucket> bucket, std::string key, ObjectStatus status)
      : bucket_(std::move(bucket)),
        key_(std::move(key)),
        url_(bucket_->url_of(key_)),
        status_(std::move(status)) {}

  const std::string& name() const override { return url_; }
  Result<uint64_t> size() const override { return status_.size; }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    count = std::min<uint64_t>(count, status_.size - std::min(offset, status_.size));
    if (count == 0) return std::string();
    const std::string range = fmt::format("{}-{}", offset, offset + count - 1);
    const S3Request request{.method = "GET",
                            .key = key_,
                            .headers = {"range: bytes=" + range},
                            .most_reply_bytes = count + kMiB};
    return bucket_->http().fetch<std::string>(
        "read " + url_, [&](Http::Call& call) -> Result<std::string> {
          auto reply = bucket_->send(call, request);
          if (!reply && !reply.failed_with(ERANGE)) return fail(reply.error());
          if (!reply || (reply->header("etag") != status_.etag && !reply->header("etag").empty()))
            return fail(ENOENT, "it was removed, and another object has its name");
          if (reply->status == 206 ? reply->header("content-range") !=
                                         fmt::format("bytes {}/{}", range, status_.size)
                                   : count != status_.size || reply->header("etag").empty()) {
            return fail(EIO, "the server did not send the range that was asked for");
          }
          if (reply->body.size() != count)
            return fail(kTransient, "the reply has the wrong length");
          return std::move(reply->body);
        });
  }

 private:
  const std::shared_ptr<Bucket> bucket_;
  const std::string key_, url_;
  const ObjectStatus status_;
};

class S3Upload final : public Upload {
 public:
  S3Upload(std::shared_ptr<Bucket> bucket, std::string key)
      : bucket_(std::move(bucket)),
        key_(std::move(key)),
        action_("write " + bucket_->url_of(key_)) {}

  ~S3Upload() override {
    if (id_.empty()) return;
    bucket_->http().tidy("abort the upload of " + bucket_->url_of(key_),
                         [&](Http::Call& call) { return abort_upload(*bucket_, call, key_, id_); });
  }

  Status append(std::string_view bytes) override {
    while (sound_ && !bytes.empty()) {
      const uint64_t room = (kPartBytes << (etags_.size() / kPartsPerDoubling)) - buffer_.size();
      if (room == 0) sound_ = send_part();
      buffer_ += bytes.substr(0, room);
      bytes.remove_prefix(std::min<uint64_t>(room, bytes.size()));
    }
    return sound_;
  }

  Status finish() override {
    TRY(sound_);
    if (id_.empty()) return publish({"PUT", key_, {}, {kIfAbsent, mark_header()}, buffer_});
    if (!buffer_.empty()) TRY(send_part());
    pugi::xml_document parts;
    pugi::xml_node root = parts.append_child("CompleteMultipartUpload");
    root.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
    for (size_t number = 0; const std::string& etag : etags_) {
      pugi::xml_node part = root.append_child("Part");
      part.append_child("PartNumber").text() = ++number;
      part.append_child("ETag").text() = etag.c_str();
    }
    std::ostringstream body;
    parts.save(body, "", pugi::format_raw);
    TRY(publish({"POST",
                 key_,
                 {{"uploadId", id_}},
                 {kIfAbsent},
                 body.str(),
                 "CompleteMultipartUploadResult"}));
    id_.clear();
    return {};
  }

 private:
  std::string mark_header() const { return kMarkHeader + ": " + mark_; }

  Status send_part() {
    if (id_.empty()) {
      const S3Request start{"POST",          key_, {{"uploads", ""}},
                            {mark_header()}, "",   "InitiateMultipartUploadResult"};
      id_ = TRY(bucket_->call(action_, start)).text("UploadId");
      if (id_.empty()) return fail(EIO, "cannot {}: the server gave no upload id", action_);
    }
    const S3Request part{"PUT",
                         key_,
                         {{"partNumber", std::to_string(etags_.size() + 1)}, {"uploadId", id_}},
                         {},
                         buffer_};
    etags_.push_back(TRY(bucket_->call(action_, part)).header("etag"));
    buffer_.clear();
    return {};
  }

  // Even a first refusal may be of our own doing, since libcurl repeats requests unasked.
  Status publish(const S3Request& request) {
    return bucket_->http().call(action_, [&](Http::Call& call) -> Status {
      const auto reply = bucket_->send(call, request);
      if (reply && request.document.empty() && reply->header("etag").empty())
        return fail(EIO, "the server does not answer as S3 does");
      if (reply) return {};
      if (!reply.failed_with(EEXIST) && !reply.failed_with(kNoSuchUpload))
        return fail(reply.error());
      const auto found = bucket_->examine(call, key_);
      if (found.failed_with(ENOENT))
        return fail(reply.failed_with(EEXIST) ? kTransient : EIO, "{}", reply.error().message);
      return TRY(found).mark == mark_ ? Status() : fail(EEXIST);
    });
  }

  const std::shared_ptr<Bucket> bucket_;
  const std::string key_, action_;
  const std::string mark_ = fmt::format("{:016x}{:016x}", random_number(), random_number());
  std::string buffer_;
  std::string id_;  // of a multipart upload that is under way
  std::vector<std::string> etags_;
  Status sound_;
};

class S3Store final : public ObjectStore {
 public:
  explicit S3Store(std::shared_ptr<Bucket> bucket) : bucket_(std::move(bucket)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return std::make_unique<S3Upload>(bucket_, bucket_->key_of(name));
  }

  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    const std::string key = bucket_->key_of(name);
    ObjectStatus status = TRY(bucket_->http().fetch<ObjectStatus>(
        "open " + bucket_->url_of(key),
        [&](Http::Call& call) { return bucket_->examine(call, key); }));
    return std::make_shared<const S3Object>(bucket_, key, std::move(status));
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    const std::string prefix = prefix_of(folder);
    const std::string action = "list " + bucket_->url_of(prefix);
    std::vector<DirectoryEntry> entries;
    const auto add = [&](std::string_view key, const Result<uint64_t>& size) -> Status {
      if (!key.starts_with(prefix) || !size)
        return fail(EIO, "cannot {}: the server's listing is malformed", action);
      key.remove_prefix(prefix.size());
      if (key.size() > 1 && key.ends_with('/')) key.remove_suffix(1);
      // Consoles make an empty object to stand for the folder itself.
      if (!key.empty()) entries.push_back({std::string(key), *size});
      return {};
    };
    TRY(each_page(action,
                  {.method = "GET",
                   .query = {{"list-type", "2"}, {"prefix", prefix}, {"delimiter", "/"}},
                   .document = "ListBucketResult"},
                  {{"continuation-token", "NextContinuationToken"}},
                  [&](const S3Reply& page) -> Status {
                    for (const pugi::xml_node item : page.root().children("Contents"))
                      TRY(add(item.child_value("Key"), parse_number(item.child_value("Size"))));
                    for (const pugi::xml_node item : page.root().children("CommonPrefixes"))
                      TRY(add(item.child_value("Prefix"), 0));
                    return {};
                  }));
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    return entries;
  }

  Status remove(const std::string& name) override {
    const std::string key = bucket_->key_of(name);
    const auto reply = bucket_->call("remove " + bucket_->url_of(key), {"DELETE", key});
    return reply || reply.failed_with(ENOENT) ? Status() : fail(reply.error());
  }

  Status remove_unfinished(const std::string& folder) override {
    const std::string prefix = prefix_of(folder);
    const std::string action = "remove unfinished uploads in " + bucket_->url_of(prefix);
    bool minio = false;
    const auto abort_all = [&](const S3Reply& page) -> Status {
      minio = page.header("server").starts_with("MinIO");
      for (const pugi::xml_node upload : page.root().children("Upload")) {
        const std::string key = upload.child_value("Key");
        if (!key.starts_with(prefix) || key.find('/', prefix.size()) != std::string::npos) continue;
        TRY(bucket_->http().call(action, [&](Http::Call& call) {
          return abort_upload(*bucket_, call, key, upload.child_value("UploadId"));
        }));
      }
      return {};
    };
    const auto sweep = [&](const std::string& under) {
      return each_page(
          action,
          {.method = "GET",
           .query = {{"uploads", ""}, {"prefix", under}},
           .document = "ListMultipartUploadsResult"},
          {{"key-marker", "NextKeyMarker"}, {"upload-id-marker", "NextUploadIdMarker"}}, abort_all);
    };
    TRY(sweep(prefix));
    // MinIO takes a prefix for a whole key. If it refuses this, it expires the uploads itself.
    const Status swept = minio && !prefix.empty() ? sweep("") : Status();
    return swept.failed_with(EACCES) ? Status() : swept;
  }

 private:
  std::string prefix_of(const std::string& folder) const {
    const std::string key = bucket_->key_of(folder);
    return key.empty() ? key : key + "/";
  }

  // `markers` says which element of a page gives each parameter that asks for the next.
  Status each_page(const std::string& action, S3Request request,
                   const std::map<std::string, const char*>& markers,
                   const std::function<Status(const S3Reply&)>& take) {
    while (true) {
      const S3Reply page = TRY(bucket_->call(action, request));
      TRY(take(page));
      if (page.text("IsTruncated") == "false") return {};
      bool advanced = false;
      for (const auto& [parameter, element] : markers) {
        const std::string next = page.text(element);
        advanced |= std::exchange(request.query[parameter], next) != next && !next.empty();
      }
      if (!advanced) return fail(EIO, "cannot {}: the server's listing breaks off", action);
    }
  }

  const std::shared_ptr<Bucket> bucket_;
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> open_s3_store(StoreUrl url, const RemoteOptions& options) {
  AwsProfile profile;
  S3Endpoint endpoint = TRY(find_s3_endpoint(profile, url.hosts[0]));
  return std::make_unique<S3Store>(
      std::make_shared<Bucket>(std::move(url), std::move(endpoint), std::move(profile), options));
}

}  // namespace packfs
