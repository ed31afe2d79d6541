#include <algorithm>
#include <atomic>

#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/webhdfs_client.h"
#include "packer/objects/remote/webhdfs_upload.h"

namespace packfs {
namespace {

using nlohmann::json;

class HdfsObject final : public Readable {
 public:
  HdfsObject(std::shared_ptr<WebHdfsClient> client, std::string name, uint64_t size)
      : client_(std::move(client)),
        name_(std::move(name)),
        url_(client_->url_of(name_)),
        size_(size) {}

  const std::string& name() const override { return url_; }
  Result<uint64_t> size() const override { return size_; }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    count = std::min<uint64_t>(count, size_ - std::min(offset, size_));
    if (count == 0) return std::string();
    WebHdfsClient::FailedNodes failed;
    return client_->http().fetch<std::string>("read " + url_, [&](Http::Call& call) {
      return client_->read(call, failed, name_, offset, count);
    });
  }

 private:
  const std::shared_ptr<WebHdfsClient> client_;
  const std::string name_, url_;
  const uint64_t size_;
};

class HdfsStore final : public ObjectStore {
 public:
  explicit HdfsStore(std::shared_ptr<WebHdfsClient> client) : client_(std::move(client)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return start_webhdfs_upload(client_, name);
  }

  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    const uint64_t size =
        TRY(client_->http().fetch<uint64_t>("open " + client_->url_of(name), [&](Http::Call& call) {
          return client_->size_of(call, name);
        }));
    return std::make_shared<const HdfsObject>(client_, name, size);
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    std::vector<DirectoryEntry> entries = TRY(list_all(folder));
    std::erase_if(entries,
                  [](const auto& entry) { return entry.name.ends_with(kUnfinishedSuffix); });
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    return entries;
  }

  Status remove(const std::string& name) override {
    return client_->http().call("remove " + client_->url_of(name),
                                [&](Http::Call& call) { return client_->remove(call, name); });
  }

  Status remove_unfinished(const std::string& folder) override {
    for (const DirectoryEntry& entry : TRY(list_all(folder))) {
      if (entry.name.ends_with(kUnfinishedSuffix))
        TRY(remove(folder.empty() ? entry.name : folder + "/" + entry.name));
    }
    return {};
  }

 private:
  Result<std::vector<DirectoryEntry>> list_all(const std::string& folder) {
    std::vector<DirectoryEntry> entries;
    while (true) {
      const auto more = client_->http().fetch<bool>(
          "list " + client_->url_of(folder),
          [&](Http::Call& call) { return add_page(call, folder, entries); });
      if (more.failed_with(ENOENT)) return std::vector<DirectoryEntry>();
      if (!TRY(more)) return entries;
    }
  }

  // Returns whether there is more.
  Result<bool> add_page(Http::Call& call, const std::string& folder,
                        std::vector<DirectoryEntry>& entries) {
    const std::string after = entries.empty() ? "" : entries.back().name;
    if (has_pages_) {
      const auto page =
          client_->ask(call, "GET", folder,
                       after.empty() ? "LISTSTATUS_BATCH"
                                     : "LISTSTATUS_BATCH&startAfter=" + percent_encode(after));
      if (!page.failed_with(kBadRequest)) {
        if (!page) return fail(page.error());
        TRY(add(json_member(*page, {"DirectoryListing", "partialListing"}), entries));
        if (json_member(*page, {"DirectoryListing", "remainingEntries"}) == 0) return false;
        if (!entries.empty() && entries.back().name != after) return true;
        return fail(EIO, "the server's listing breaks off");
      }
      has_pages_ = false;
    }
    entries.clear();
    TRY(add(TRY(client_->ask(call, "GET", folder, "LISTSTATUS")), entries));
    return false;
  }

  static Status add(const json& listing, std::vector<DirectoryEntry>& entries) {
    const json& items = json_member(listing, {"FileStatuses", "FileStatus"});
    if (!items.is_array()) return fail(EIO, "the server's listing is malformed");
    for (const json& item : items) {
      const std::string name = json_text(json_member(item, {"pathSuffix"}));
      const json& length = json_member(item, {"length"});
      if (!length.is_number_unsigned()) return fail(EIO, "the server's listing is malformed");
      if (name.empty()) return fail(ENOTDIR);
      entries.push_back({name, length.get<uint64_t>()});
    }
    return {};
  }

  const std::shared_ptr<WebHdfsClient> client_;
  std::atomic<bool> has_pages_ = true;  // from Hadoop 2.8 on
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> open_webhdfs_store(StoreUrl url,
                                                        const RemoteOptions& options) {
  return std::make_unique<HdfsStore>(std::make_shared<WebHdfsClient>(std::move(url), options));
}

}  // namespace packfs
