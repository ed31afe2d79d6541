#include "packer/objects/remote/s3_upload.h"

#include <algorithm>
#include <sstream>

#include "base/random.h"

namespace packfs {
namespace {

constexpr uint64_t kPartBytes = 16 * kMiB;
// Parts grow, so that the 10,000 that S3 allows hold about a terabyte.
constexpr size_t kPartsPerDoubling = 2000;
const std::string kIfAbsent = "if-none-match: *";

class S3Upload final : public Upload {
 public:
  S3Upload(std::shared_ptr<S3Client> client, std::string key)
      : client_(std::move(client)),
        key_(std::move(key)),
        action_("write " + client_->url_of(key_)) {}

  ~S3Upload() override {
    if (id_.empty()) return;
    client_->http().tidy("abort the upload of " + client_->url_of(key_), [&](Http::Call& call) {
      return abort_s3_upload(*client_, call, key_, id_);
    });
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
  std::string mark_header() const { return fmt::format("{}: {}", kMarkHeader, mark_); }

  Status send_part() {
    if (id_.empty()) {
      const S3Request start{"POST",          key_, {{"uploads", ""}},
                            {mark_header()}, "",   "InitiateMultipartUploadResult"};
      id_ = TRY(client_->call(action_, start)).text("UploadId");
      if (id_.empty()) return fail(EIO, "cannot {}: the server gave no upload id", action_);
    }
    const S3Request part{"PUT",
                         key_,
                         {{"partNumber", std::to_string(etags_.size() + 1)}, {"uploadId", id_}},
                         {},
                         buffer_};
    etags_.push_back(TRY(client_->call(action_, part)).header("etag"));
    buffer_.clear();
    return {};
  }

  // Even a first refusal may be of our own doing, since libcurl repeats requests unasked.
  Status publish(const S3Request& request) {
    return client_->http().call(action_, [&](Http::Call& call) -> Status {
      const auto reply = client_->send(call, request);
      if (reply && request.document.empty() && reply->header("etag").empty())
        return fail(EIO, "the server does not answer as S3 does");
      if (reply) return {};
      if (!reply.failed_with(EEXIST) && !reply.failed_with(kUploadIsOver))
        return fail(reply.error());
      const auto found = client_->examine(call, key_);
      if (found.failed_with(ENOENT))
        return fail(reply.failed_with(EEXIST) ? kTransient : kUploadAgain, "{}",
                    reply.error().message);
      return TRY(found).mark == mark_ ? Status() : fail(EEXIST);
    });
  }

  const std::shared_ptr<S3Client> client_;
  const std::string key_, action_;
  const std::string mark_ = fmt::format("{:016x}{:016x}", random_number(), random_number());
  std::string buffer_;
  std::string id_;  // of a multipart upload that is under way
  std::vector<std::string> etags_;
  Status sound_;
};

}  // namespace

std::unique_ptr<Upload> start_s3_upload(std::shared_ptr<S3Client> client, std::string key) {
  return std::make_unique<S3Upload>(std::move(client), std::move(key));
}

Status abort_s3_upload(S3Client& client, Http::Call& call, const std::string& key,
                       const std::string& id) {
  const auto reply = client.send(call, {"DELETE", key, {{"uploadId", id}}});
  if (reply || reply.failed_with(kUploadIsOver) || reply.failed_with(ENOENT)) return {};
  return fail(reply.error());
}

}  // namespace packfs
