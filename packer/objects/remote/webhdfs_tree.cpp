// A directory of HDFS as a tree.

#include <sys/stat.h>

#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/webhdfs_lister.h"

namespace packfs {
namespace {

Time time_from_millis(const nlohmann::json& value) {
  const int64_t millis = value.get<int64_t>(), part = (millis % 1000 + 1000) % 1000;
  return {millis / 1000 - (millis % 1000 < 0 ? 1 : 0), static_cast<uint32_t>(part * 1'000'000)};
}

Result<RemoteEntry> entry_from_status(const nlohmann::json& status, std::string path) {
  const auto text = [&](const char* name) { return json_text(json_member(status, {name})); };
  const auto mode = parse_number(text("permission"), 8);
  bool whole = mode.has_value();
  for (const char* name : {"length", "blockSize", "fileId", "accessTime", "modificationTime"})
    whole = whole && json_member(status, {name}).is_number_integer();
  if (!whole) return fail(EIO, "the server's status of '{}' is malformed", printable(path));

  const bool is_folder = text("type") == "DIRECTORY";
  const uint64_t size = status["length"], block_bytes = status["blockSize"];
  RemoteEntry entry{.path = std::move(path),
                    .kind = is_folder ? RemoteEntry::Kind::kFolder : RemoteEntry::Kind::kFile,
                    .size = is_folder ? 0 : size,
                    .blocks = block_bytes == 0 ? 0 : (size + block_bytes - 1) / block_bytes,
                    .atime = time_from_millis(status["accessTime"]),
                    .mtime = time_from_millis(status["modificationTime"]),
                    .rights = RemoteEntry::Rights{static_cast<uint32_t>(*mode & ALLPERMS),
                                                  text("owner"), text("group")},
                    .version = status["fileId"].dump()};
  if (entry.atime == Time()) entry.atime = entry.mtime;  // it is not recorded
  if (!is_folder && text("type") != "FILE") entry.problem = "it is neither a file nor a directory";
  return entry;
}

class HdfsTree final : public RemoteTree {
 public:
  HdfsTree(const StoreUrl& url, const RemoteOptions& options, PathRange range)
      : url_(url),
        range_(std::move(range)),
        client_({url.scheme, url.user, url.hosts, ""}, options) {}

  Result<RemoteEntry> examine(const std::string& path) override {
    return client_.http().fetch<RemoteEntry>(
        action("read", path), [&](Http::Call& call) { return status_of(call, path); });
  }

  Result<RemotePage> list(const std::string& folder, const std::string& cursor) override {
    const HdfsPage listed = TRY(lister_.page(url_.path_of(folder), cursor));
    RemotePage page{.next = listed.next};
    for (const nlohmann::json& status : listed.statuses) {
      const std::string name = json_text(status["pathSuffix"]);
      RemoteEntry entry =
          TRY(entry_from_status(status, folder.empty() ? name : folder + "/" + name));
      if (name == "." || name == ".." ||
          name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
        entry.problem = "its name is no valid part of a path";
      }
      // A NameNode has another order of names, so it cannot be told where to start or stop.
      if (entry.kind == RemoteEntry::Kind::kFolder ? range_.reaches_into(entry.path)
                                                   : range_.has(entry.path))
        page.entries.push_back(std::move(entry));
    }
    return page;
  }

  Result<std::string> read(const RemoteEntry& file, uint64_t offset, size_t count) override {
    // On the way to a DataNode, "a+b" may become "a b", "%41" may become "A", and accents may be
    // composed. That would read another file.
    const std::string path = url_.path_of(file.path);
    const std::string name = is_word(path, "/._-= ") ? path : ".reserved/.inodes/" + file.version;
    WebHdfsClient::FailedNodes failed;
    return client_.http().fetch<std::string>(
        action("read", file.path), [&](Http::Call& call) -> Result<std::string> {
          auto bytes = client_.read(call, failed, name, offset, count);
          TRY(check_unchanged(call, file));
          return bytes;
        });
  }

  Status remove(const RemoteEntry& entry) override {
    bool asked = false;
    return client_.http().call("remove it", [&](Http::Call& call) -> Status {
      // In this order, since closing a file changes its time.
      Status may_go = entry.kind == RemoteEntry::Kind::kFile ? check_closed(call, entry) : Status();
      if (may_go) may_go = check_unchanged(call, entry);
      if (may_go.failed_with(ENOENT) && asked) return {};  // the reply was lost
      TRY(may_go);
      asked = true;
      return client_.remove(call, url_.path_of(entry.path));
    });
  }

 private:
  std::string action(std::string_view verb, const std::string& path) const {
    return fmt::format("{} {}", verb, printable(client_.url_of(url_.path_of(path))));
  }

  Result<RemoteEntry> status_of(Http::Call& call, const std::string& path) {
    const nlohmann::json answer =
        TRY(client_.ask(call, "GET", url_.path_of(path), "GETFILESTATUS"));
    return entry_from_status(json_member(answer, {"FileStatus"}), path);
  }

  Status check_unchanged(Http::Call& call, const RemoteEntry& listed) {
    const RemoteEntry now = TRY(status_of(call, listed.path));
    const bool same = now.version == listed.version && now.kind == listed.kind &&
                      (listed.kind == RemoteEntry::Kind::kFolder ||
                       (now.size == listed.size && now.mtime == listed.mtime));
    return same ? Status() : fail(ESTALE, "it has changed since it was listed");
  }

  // The length and time of a file that is being written lag behind, and no status says so.
  Status check_closed(Http::Call& call, const RemoteEntry& file) {
    const auto answer =
        client_.ask(call, "GET", url_.path_of(file.path), "GET_BLOCK_LOCATIONS&offset=0&length=1");
    if (!answer && !answer.failed_with(kBadRequest)) return fail(answer.error());
    if (answer) {
      const nlohmann::json& open = json_member(*answer, {"LocatedBlocks", "isUnderConstruction"});
      if (open == false) return {};
      if (open == true) return fail(EBUSY, "it is open for writing");
    }
    return fail(ENOTSUP,
                "the server does not say whether it is open for writing; name a NameNode in the "
                "URL, not a gateway");
  }

  const StoreUrl url_;
  const PathRange range_;
  WebHdfsClient client_;  // of the root, where the inodes are
  WebHdfsLister lister_{client_};
};

}  // namespace

Result<std::unique_ptr<RemoteTree>> open_webhdfs_tree(StoreUrl url, const RemoteOptions& options,
                                                      PathRange range) {
  return std::make_unique<HdfsTree>(url, options, std::move(range));
}

}  // namespace packfs
