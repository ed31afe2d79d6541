#include <nlohmann/json.hpp>
#include <pwd.h>

#include <algorithm>
#include <atomic>

#include "base/random.h"
#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/environment.h"
#include "packer/objects/remote/http.h"

namespace packfs {
namespace {

using nlohmann::json;

constexpr uint64_t kMostBufferedBytes = 16 * kMiB;
constexpr std::string_view kUnfinished = ".unfinished";
// The code of an Error that says the server does not know the operation or a parameter.
constexpr int kBadRequest = EBADRQC;

// Null if there is no such member.
const json& member(const json& value, std::initializer_list<const char*> path) {
  static const json none;
  const json* at = &value;
  for (const char* name : path) at = at->contains(name) ? &(*at)[name] : &none;
  return *at;
}

std::string text_of(const json& value) { return value.is_string() ? value.get<std::string>() : ""; }

json parse(std::string_view text) { return json::parse(text, nullptr, /*allow_exceptions=*/false); }

// Nearly every exception comes with the status 403, so its name decides.
int errno_of(const HttpReply& reply, std::string_view exception, std::string_view message) {
  // A standby that is shown a token wraps its answer in a SecurityException.
  for (const char* passing : {"StandbyException", "SafeModeException", "RetriableException"}) {
    if (exception == passing || message.find(passing) != std::string_view::npos) return kTransient;
  }
  if (exception == "FileNotFoundException") return ENOENT;
  if (exception.ends_with("QuotaExceededException")) return EDQUOT;
  if (exception == "AccessControlException" || exception == "SecurityException" ||
      exception == "AuthorizationException" || exception == "InvalidToken" || reply.status == 401 ||
      (reply.status == 403 && exception.empty())) {
    return EACCES;
  }
  if (reply.status == 400) return kBadRequest;
  if (exception.find("Directory") != std::string_view::npos) return EIO;
  // What is left of 403 is trouble within the cluster, such as a DataNode that is restarting.
  return reply.status == 403 || reply.transient() ? kTransient : EIO;
}

std::string login_name() {
  passwd entry{};
  passwd* found = nullptr;
  char strings[4096];
  getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found);
  return found != nullptr ? found->pw_name : "";
}

// Requests about the objects of one store, to whichever NameNode is active.
class Cluster {
 public:
  Cluster(StoreUrl url, const RemoteOptions& options)
      : url_(std::move(url)),
        scheme_(url_.scheme == "swebhdfs" ? "https://" : "http://"),
        user_(!url_.user.empty() ? url_.user
                                 : first_of({variable("HADOOP_USER_NAME"), login_name()})),
        http_(options, anchored(variable("PACKFS_HDFS_CA_BUNDLE"))) {}

  Http& http() { return http_; }
  std::string path_of(std::string_view name) const { return "/" + url_.path_of(name); }
  std::string url_of(std::string_view name) const {
    return fmt::format("{}/{}", url_.text(), name);
  }

  // An operation that the NameNode answers itself, with JSON.
  Result<json> ask(Http::Call& call, const std::string& method, std::string_view name,
                   std::string_view operation) {
    const HttpReply reply = TRY(to_name_node(call, {method}, name, operation, TRY(token())));
    if (!reply.ok()) return fail(EIO, "the server answers with a redirect");
    json answer = parse(reply.body);
    if (answer.is_object()) return answer;
    return fail(kTransient, "the reply is not whole JSON");
  }

  // An operation that the NameNode passes on to a DataNode, which alone gets the body.
  Result<HttpReply> transfer(Http::Call& call, HttpRequest request, std::string_view name,
                             std::string_view operation) {
    const std::string secret = TRY(token());
    HttpReply reply = TRY(
        to_name_node(call, {.method = request.method, .most_reply_bytes = request.most_reply_bytes},
                     name, operation, secret));
    if (reply.ok() && request.method == "GET") return reply;  // a gateway serves data itself
    request.url = reply.header("location");
    if (!request.url.starts_with(scheme_) && !request.url.starts_with("https://"))
      return fail(EIO, "the NameNode names no DataNode that speaks {}", scheme_);
    reply = TRY(call.send(request));
    if (!reply.ok()) return refusal(reply, secret);
    return reply;
  }

  Result<uint64_t> size_of(Http::Call& call, std::string_view name) {
    const json answer = TRY(ask(call, "GET", name, "GETFILESTATUS"));
    const json& length = member(answer, {"FileStatus", "length"});
    if (member(answer, {"FileStatus", "type"}) != "FILE" || !length.is_number_unsigned())
      return fail(EIO, "it is not a file");
    return length.get<uint64_t>();
  }

  // The range must lie within the file.
  Result<std::string> read(Http::Call& call, std::string_view name, uint64_t offset, size_t count) {
    HttpReply reply = TRY(transfer(call, {.method = "GET", .most_reply_bytes = count + kMiB}, name,
                                   fmt::format("OPEN&offset={}&length={}", offset, count)));
    if (reply.body.size() != count) return fail(kTransient, "the reply has the wrong length");
    return std::move(reply.body);
  }

  Status remove(Http::Call& call, std::string_view name) {
    const auto answer = ask(call, "DELETE", name, "DELETE");
    if (answer.failed_with(ENOENT) || member(TRY(answer), {"boolean"}).is_boolean()) return {};
    return fail(EIO, "the server does not answer as WebHDFS does");
  }

 private:
  // The file is read each time, so that it can be replaced before its token expires.
  Result<std::string> token() const {
    if (!token_.empty() || token_file_.empty()) return token_;
    const auto text = system_disk().read_file(token_file_);
    if (!text) return fail(EACCES, "PACKFS_HDFS_TOKEN_FILE: {}", text.error().message);
    if (!is_word(trim(*text), "-_=+/"))
      return fail(EACCES, "{} holds no delegation token in its URL form", token_file_);
    return std::string(trim(*text));
  }

  static Failure refusal(const HttpReply& reply, const std::string& secret) {
    const json answer = parse(reply.body);
    const std::string exception = text_of(member(answer, {"RemoteException", "exception"}));
    const std::string message = text_of(member(answer, {"RemoteException", "message"}));
    return fail(errno_of(reply, exception, message), "HTTP {} {}", reply.status,
                quote_server(exception + " " + message, {secret}));
  }

  // Gives a good reply or a redirect. After trouble, the next attempt goes to the next NameNode.
  Result<HttpReply> to_name_node(Http::Call& call, HttpRequest request, std::string_view name,
                                 std::string_view operation, const std::string& secret) {
    size_t node = active_;
    request.url = fmt::format("{}{}/webhdfs/v1{}?op={}&{}={}", scheme_, url_.hosts[node],
                              percent_encode(path_of(name), "/"), operation,
                              secret.empty() ? "user.name" : "delegation",
                              percent_encode(secret.empty() ? user_ : secret));
    Result<HttpReply> reply = call.send(request);
    if (reply && !reply->ok() && reply->status != 307) reply = refusal(*reply, secret);
    if (reply.failed_with(kTransient))
      active_.compare_exchange_strong(node, (node + 1) % url_.hosts.size());
    return reply;
  }

  const StoreUrl url_;
  const std::string scheme_, user_;
  const std::string token_{trim(variable("PACKFS_HDFS_TOKEN"))};
  const std::string token_file_ = anchored(variable("PACKFS_HDFS_TOKEN_FILE"));
  std::atomic<size_t> active_ = 0;
  Http http_;
};

class HdfsObject final : public Readable {
 public:
  HdfsObject(std::shared_ptr<Cluster> cluster, std::string name, uint64_t size)
      : cluster_(std::move(cluster)),
        name_(std::move(name)),
        url_(cluster_->url_of(name_)),
        size_(size) {}

  const std::string& name() const override { return url_; }
  Result<uint64_t> size() const override { return size_; }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    count = std::min<uint64_t>(count, size_ - std::min(offset, size_));
    if (count == 0) return std::string();
    return cluster_->http().fetch<std::string>("read " + url_, [&](Http::Call& call) {
      return cluster_->read(call, name_, offset, count);
    });
  }

 private:
  const std::shared_ptr<Cluster> cluster_;
  const std::string name_, url_;
  const uint64_t size_;
};

// One CREATE under a temporary name, then a RENAME, which never replaces a file. APPEND cannot be
// repeated safely, so a large object waits in a local file until it is whole.
class HdfsUpload final : public Upload {
 public:
  HdfsUpload(std::shared_ptr<Cluster> cluster, std::string name)
      : cluster_(std::move(cluster)), name_(std::move(name)) {}

  ~HdfsUpload() override {
    if (temporaries_.empty()) return;
    cluster_->http().tidy("remove the unfinished upload of " + cluster_->url_of(name_),
                          [&](Http::Call& call) -> Status {
                            for (; !temporaries_.empty(); temporaries_.pop_back())
                              TRY(cluster_->remove(call, temporaries_.back()));
                            return {};
                          });
  }

  Status append(std::string_view bytes) override {
    if (sound_) sound_ = keep(bytes);
    return sound_;
  }

  Status finish() override {
    TRY(sound_);
    const std::string action = "write " + cluster_->url_of(name_);
    for (const auto step : {&HdfsUpload::send, &HdfsUpload::rename}) {
      TRY(cluster_->http().call(action, [&](Http::Call& call) {
        Status done = (this->*step)(call);
        if (done.failed_with(ENOENT)) done.error().code = EIO;
        return done;
      }));
    }
    return {};
  }

 private:
  Status keep(std::string_view bytes) {
    if (!spool_ && size_ + bytes.size() > kMostBufferedBytes) {
      auto spool = system_disk().occupy(first_of({variable("TMPDIR"), "/var/tmp"}), 1);
      if (!spool) return fail(EIO, "{}; set TMPDIR to another directory", spool.error().message);
      spool_ = *spool;
      TRY(spool_->write(0, std::exchange(buffer_, {})));
    }
    if (spool_) {
      TRY(spool_->write(size_, bytes));
    } else {
      buffer_ += bytes;
    }
    size_ += bytes.size();
    return {};
  }

  // Under a new name each time, since an attempt that was given up may still be writing.
  Status send(Http::Call& call) {
    const std::string& temporary =
        temporaries_.emplace_back(fmt::format("{}.{:016x}{}", name_, random_number(), kUnfinished));
    TRY(cluster_->transfer(call,
                           {.method = "PUT",
                            .headers = {"content-type: application/octet-stream"},
                            .body = buffer_,
                            .body_file = spool_.get()},
                           temporary, "CREATE&overwrite=false&permission=644"));
    if (TRY(cluster_->size_of(call, temporary)) == size_) return {};
    return fail(kTransient, "the server has only a part of it");
  }

  Status rename(Http::Call& call) {
    const json answer =
        TRY(cluster_->ask(call, "PUT", temporaries_.back(),
                          "RENAME&destination=" + percent_encode(cluster_->path_of(name_), "/")));
    if (member(answer, {"boolean"}) != true) {
      // The name is taken, perhaps by an earlier attempt whose reply was lost.
      const uint64_t size = TRY(cluster_->size_of(call, name_));
      const auto left = cluster_->size_of(call, temporaries_.back());
      if (!left && !left.failed_with(ENOENT)) return fail(left.error());
      if (left || size != size_ || !TRY(has_our_bytes(call))) return fail(EEXIST);
    }
    temporaries_.pop_back();
    return {};
  }

  Result<bool> has_our_bytes(Http::Call& call) {
    for (; compared_ < size_; compared_ += kMostBufferedBytes) {
      const size_t count = std::min(kMostBufferedBytes, size_ - compared_);
      const std::string theirs = TRY(cluster_->read(call, name_, compared_, count));
      if (theirs != (spool_ ? TRY(spool_->read(compared_, count)) : buffer_)) return false;
    }
    return true;
  }

  const std::shared_ptr<Cluster> cluster_;
  const std::string name_;
  std::string buffer_;
  std::shared_ptr<File> spool_;  // instead of the buffer
  uint64_t size_ = 0;
  uint64_t compared_ = 0;
  std::vector<std::string> temporaries_;
  Status sound_;
};

class HdfsStore final : public ObjectStore {
 public:
  explicit HdfsStore(std::shared_ptr<Cluster> cluster) : cluster_(std::move(cluster)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return std::make_unique<HdfsUpload>(cluster_, name);
  }

  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    const uint64_t size = TRY(cluster_->http().fetch<uint64_t>(
        "open " + cluster_->url_of(name),
        [&](Http::Call& call) { return cluster_->size_of(call, name); }));
    return std::make_shared<const HdfsObject>(cluster_, name, size);
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    std::vector<DirectoryEntry> entries = TRY(list_all(folder));
    std::erase_if(entries, [](const auto& entry) { return entry.name.ends_with(kUnfinished); });
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    return entries;
  }

  Status remove(const std::string& name) override {
    return cluster_->http().call("remove " + cluster_->url_of(name),
                                 [&](Http::Call& call) { return cluster_->remove(call, name); });
  }

  Status remove_unfinished(const std::string& folder) override {
    for (const DirectoryEntry& entry : TRY(list_all(folder))) {
      if (entry.name.ends_with(kUnfinished))
        TRY(remove(folder.empty() ? entry.name : folder + "/" + entry.name));
    }
    return {};
  }

 private:
  Result<std::vector<DirectoryEntry>> list_all(const std::string& folder) {
    std::vector<DirectoryEntry> entries;
    while (true) {
      const auto more = cluster_->http().fetch<bool>(
          "list " + cluster_->url_of(folder),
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
          cluster_->ask(call, "GET", folder,
                        after.empty() ? "LISTSTATUS_BATCH"
                                      : "LISTSTATUS_BATCH&startAfter=" + percent_encode(after));
      if (!page.failed_with(kBadRequest)) {
        if (!page) return fail(page.error());
        TRY(add(member(*page, {"DirectoryListing", "partialListing"}), entries));
        if (member(*page, {"DirectoryListing", "remainingEntries"}) == 0) return false;
        if (!entries.empty() && entries.back().name != after) return true;
        return fail(EIO, "the server's listing breaks off");
      }
      has_pages_ = false;
    }
    entries.clear();
    TRY(add(TRY(cluster_->ask(call, "GET", folder, "LISTSTATUS")), entries));
    return false;
  }

  static Status add(const json& listing, std::vector<DirectoryEntry>& entries) {
    const json& items = member(listing, {"FileStatuses", "FileStatus"});
    if (!items.is_array()) return fail(EIO, "the server's listing is malformed");
    for (const json& item : items) {
      const std::string name = text_of(member(item, {"pathSuffix"}));
      const json& length = member(item, {"length"});
      if (!length.is_number_unsigned()) return fail(EIO, "the server's listing is malformed");
      if (name.empty()) return fail(ENOTDIR);
      entries.push_back({name, length.get<uint64_t>()});
    }
    return {};
  }

  const std::shared_ptr<Cluster> cluster_;
  std::atomic<bool> has_pages_ = true;  // from Hadoop 2.8 on
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> open_webhdfs_store(StoreUrl url,
                                                        const RemoteOptions& options) {
  return std::make_unique<HdfsStore>(std::make_shared<Cluster>(std::move(url), options));
}

}  // namespace packfs
