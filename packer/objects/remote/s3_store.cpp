#include <algorithm>
#include <map>
#include <utility>

#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/s3_client.h"
#include "packer/objects/remote/s3_range.h"
#include "packer/objects/remote/s3_upload.h"

namespace packfs {
namespace {

// Sets a parameter that asks for the next page. False if that leads no further.
bool advance(S3Request& request, const std::string& parameter, const std::string& value) {
  return std::exchange(request.query[parameter], value) != value && !value.empty();
}

// The size of each key directly in `prefix`. A folder's key ends with a slash.
Result<std::map<std::string, uint64_t>> list_keys(S3Client& client, const std::string& prefix) {
  const std::string action = "list " + client.url_of(prefix);
  S3Request request{.method = "GET",
                    .query = {{"list-type", "2"}, {"prefix", prefix}, {"delimiter", "/"}},
                    .document = "ListBucketResult"};
  std::map<std::string, uint64_t> sizes;
  const auto add = [&](const std::string& key, const Result<uint64_t>& size) -> Status {
    if (!key.starts_with(prefix) || !size)
      return fail(EIO, "cannot {}: the server's listing is malformed", action);
    sizes[key] = *size;
    return {};
  };
  while (true) {
    const S3Reply page = TRY(client.call(action, request));
    for (const pugi::xml_node item : page.root().children("Contents"))
      TRY(add(item.child_value("Key"), parse_number(item.child_value("Size"))));
    for (const pugi::xml_node item : page.root().children("CommonPrefixes"))
      TRY(add(item.child_value("Prefix"), 0));
    if (page.text("IsTruncated") == "false") return sizes;
    // A page may have no new key, as among many deleted versions. Then only tokens lead on.
    const bool by_key = !sizes.empty() && !request.query.contains("continuation-token") &&
                        advance(request, "start-after", sizes.rbegin()->first);
    if (!by_key && !advance(request, "continuation-token", page.text("NextContinuationToken")))
      return fail(EIO, "cannot {}: the server's listing breaks off", action);
  }
}

class S3Object final : public Readable {
 public:
  S3Object(std::shared_ptr<S3Client> client, std::string key, S3ObjectStatus status)
      : client_(std::move(client)),
        key_(std::move(key)),
        url_(client_->url_of(key_)),
        status_(std::move(status)) {}

  const std::string& name() const override { return url_; }
  Result<uint64_t> size() const override { return status_.size; }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    count = std::min<uint64_t>(count, status_.size - std::min(offset, status_.size));
    if (count == 0) return std::string();
    return read_s3_range(*client_, key_, status_, offset, count);
  }

 private:
  const std::shared_ptr<S3Client> client_;
  const std::string key_, url_;
  const S3ObjectStatus status_;
};

class S3Store final : public ObjectStore {
 public:
  explicit S3Store(std::shared_ptr<S3Client> client) : client_(std::move(client)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return start_s3_upload(client_, client_->key_of(name));
  }

  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    const std::string key = client_->key_of(name);
    S3ObjectStatus status = TRY(client_->http().fetch<S3ObjectStatus>(
        "open " + client_->url_of(key),
        [&](Http::Call& call) { return client_->examine(call, key); }));
    return std::make_shared<const S3Object>(client_, key, std::move(status));
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    const std::string prefix = prefix_of(folder);
    std::vector<DirectoryEntry> entries;
    for (const auto& [key, size] : TRY(list_keys(*client_, prefix))) {
      std::string name = key.substr(prefix.size());
      if (name.size() > 1 && name.ends_with('/')) name.pop_back();
      // Consoles make an empty object to stand for the folder itself.
      if (!name.empty()) entries.push_back({std::move(name), size});
    }
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    return entries;
  }

  Status remove(const std::string& name) override {
    const std::string key = client_->key_of(name);
    const auto reply = client_->call("remove " + client_->url_of(key), {"DELETE", key});
    return reply || reply.failed_with(ENOENT) ? Status() : fail(reply.error());
  }

  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override {
    const std::string prefix = prefix_of(folder);
    const bool minio = TRY(abort_uploads(prefix, prefix, chooses)).starts_with("MinIO");
    if (!minio || prefix.empty()) return {};
    // MinIO takes a prefix for a whole key. If it refuses this, it expires the uploads itself.
    const auto swept = abort_uploads(prefix, "", chooses);
    return swept || swept.failed_with(EACCES) ? Status() : fail(swept.error());
  }

 private:
  std::string prefix_of(const std::string& folder) const {
    const std::string key = client_->key_of(folder);
    return key.empty() ? key : key + "/";
  }

  // Those directly in `prefix`, among all that start with `listed`. Gives the server's make.
  Result<std::string> abort_uploads(const std::string& prefix, const std::string& listed,
                                    const ChoosesUpload& chooses) {
    const std::string action = "remove unfinished uploads in " + client_->url_of(prefix);
    S3Request request{.method = "GET",
                      .query = {{"uploads", ""}, {"prefix", listed}},
                      .document = "ListMultipartUploadsResult"};
    while (true) {
      const S3Reply page = TRY(client_->call(action, request));
      for (const pugi::xml_node upload : page.root().children("Upload")) {
        const std::string key = upload.child_value("Key");
        if (!key.starts_with(prefix) || key.find('/', prefix.size()) != std::string::npos ||
            !chooses(key.substr(prefix.size())))
          continue;
        TRY(client_->http().call(action, [&](Http::Call& call) {
          return abort_s3_upload(*client_, call, key, upload.child_value("UploadId"));
        }));
      }
      if (page.text("IsTruncated") == "false") return page.header("server");
      const bool new_key = advance(request, "key-marker", page.text("NextKeyMarker"));
      if (!advance(request, "upload-id-marker", page.text("NextUploadIdMarker")) && !new_key)
        return fail(EIO, "cannot {}: the server's listing breaks off", action);
    }
  }

  const std::shared_ptr<S3Client> client_;
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> open_s3_store(StoreUrl url, const RemoteOptions& options) {
  AwsProfile profile;
  S3Endpoint endpoint = TRY(find_s3_endpoint(profile, url.hosts[0]));
  return std::make_unique<S3Store>(
      std::make_shared<S3Client>(std::move(url), std::move(endpoint), std::move(profile), options));
}

}  // namespace packfs
