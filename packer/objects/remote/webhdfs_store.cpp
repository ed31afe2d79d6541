#include <algorithm>

#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/webhdfs_lister.h"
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

  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override {
    for (const DirectoryEntry& entry : TRY(list_all(folder))) {
      if (entry.name.ends_with(kUnfinishedSuffix) && chooses(entry.name))
        TRY(remove(folder.empty() ? entry.name : folder + "/" + entry.name));
    }
    return {};
  }

 private:
  Result<std::vector<DirectoryEntry>> list_all(const std::string& folder) {
    std::vector<DirectoryEntry> entries;
    std::string after;
    do {
      auto listed = lister_.page(folder, after);
      if (listed.failed_with(ENOENT)) return std::vector<DirectoryEntry>();
      const HdfsPage page = TRY(std::move(listed));
      for (const json& status : page.statuses)
        entries.push_back({json_text(status["pathSuffix"]), status["length"].get<uint64_t>()});
      after = page.next;
    } while (!after.empty());
    return entries;
  }

  const std::shared_ptr<WebHdfsClient> client_;
  WebHdfsLister lister_{*client_};
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> open_webhdfs_store(StoreUrl url,
                                                        const RemoteOptions& options) {
  return std::make_unique<HdfsStore>(std::make_shared<WebHdfsClient>(std::move(url), options));
}

}  // namespace packfs
