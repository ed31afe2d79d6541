// The keys below a prefix as a tree.

#include <curl/curl.h>

#include <algorithm>
#include <set>

#include "base/calendar.h"
#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/s3_range.h"

namespace packfs {
namespace {

// As HTML forms are encoded.
std::string decode_listed_key(std::string text) {
  std::ranges::replace(text, '+', ' ');
  int length = 0;
  const std::unique_ptr<char, void (*)(void*)> key(
      curl_easy_unescape(nullptr, text.c_str(), 0, &length), curl_free);
  return {key.get(), static_cast<size_t>(length)};
}

// "" if there is none. A request for such a key could reach another, as URLs are normalised.
std::string problem_of_key(const std::string& path) {
  const std::string wrapped = "/" + path + "/";
  const auto has = [&](std::string_view part) { return wrapped.find(part) != std::string::npos; };
  if (has("//")) return "its key is no valid path: it has '//'";
  if (has("/./") || has("/../")) return "its key is no valid path: it has '.' or '..' as a name";
  if (has(std::string_view("\0", 1))) return "its key is no valid path: it holds a NUL byte";
  return "";
}

class S3Tree final : public RemoteTree {
 public:
  S3Tree(StoreUrl url, S3Endpoint endpoint, AwsProfile profile, const RemoteOptions& options,
         PathRange range)
      : client_(std::move(url), std::move(endpoint), std::move(profile), options),
        range_(std::move(range)) {}

  // By listing, which alone gives the time as exactly as a later listing does.
  Result<RemoteEntry> examine(const std::string& path) override {
    if (const auto first = TRY(first_object(prefix_of(path))))
      return RemoteEntry{.path = path, .kind = RemoteEntry::Kind::kPrefix, .mtime = first->mtime};
    const std::string key = client_.key_of(path);
    std::optional<RemoteEntry> object;
    if (!key.empty()) object = TRY(first_object(key));
    if (!object || object->path != key)
      return fail(ENOENT, "there is nothing at {}", printable(client_.url_of(key)));
    object->path = path;
    return *object;
  }

  Result<RemotePage> list(const std::string& folder, const std::string& cursor) override {
    const std::string top = prefix_of("");
    Query query;
    if (cursor.empty() && !range_.after.empty()) query["start-after"] = top + range_.after;
    RemotePage page = TRY(list_objects(prefix_of(folder), cursor, kKeysInPage, query));
    TRY(mark_files_with_keys_below(page));
    if (!range_.until.empty() && !page.entries.empty() &&
        page.entries.back().path > top + range_.until)
      page.next.clear();
    std::erase_if(page.entries, [&](const RemoteEntry& each) {
      // A console makes an empty object for the folder that the URL names.
      return (each.path == top && each.size == 0) || !range_.has(each.path.substr(top.size()));
    });
    for (RemoteEntry& entry : page.entries) {
      const bool ends_as_folder = entry.path.ends_with('/');
      entry.path.erase(0, top.size());
      if (ends_as_folder && entry.size > 0) {
        entry.problem = "its key is no valid path: it ends with '/', but the object has bytes";
      } else if (const std::string problem =
                     problem_of_key(entry.path.substr(0, entry.path.size() - ends_as_folder));
                 !problem.empty()) {
        entry.problem = problem;
      } else if (ends_as_folder) {
        entry.path.pop_back();
        entry.kind = RemoteEntry::Kind::kMarker;
      }
    }
    return page;
  }

  Result<RemotePage> list_level(const std::string& folder, const std::string& cursor) override {
    RemotePage page =
        TRY(list_objects(prefix_of(folder), cursor, kKeysInPage, {{"delimiter", "/"}}));
    for (RemoteEntry& entry : page.entries) {
      if (entry.kind == RemoteEntry::Kind::kPrefix) entry.path.pop_back();
      entry.path.erase(0, prefix_of("").size());
      entry.problem = problem_of_key(entry.path);
    }
    return page;
  }

  Result<std::string> read(const RemoteEntry& file, uint64_t offset, size_t count) override {
    return read_s3_range(client_, client_.key_of(file.path), {file.size, file.version}, offset,
                         count);
  }

  // It looks first, because MinIO ignores the condition of a DELETE.
  Status remove(const RemoteEntry& entry) override {
    const std::string key = client_.key_of(entry.path);
    const auto changed = [] { return fail(ESTALE, "it has changed since it was read"); };
    bool asked = false;
    return client_.http().call("remove it", [&](Http::Call& call) -> Status {
      const auto found = client_.examine(call, key);
      if (found.failed_with(ENOENT) && asked) return {};  // the reply was lost
      const S3ObjectStatus now = TRY(found);
      if (now.etag != entry.version || now.size != entry.size) return changed();
      asked = true;
      const auto reply = client_.send(call, {"DELETE", key, {}, {"if-match: " + entry.version}});
      if (reply.failed_with(EEXIST)) return changed();
      return reply || reply.failed_with(ENOENT) ? Status() : fail(reply.error());
    });
  }

 private:
  using Query = decltype(S3Request::query);

  static constexpr size_t kKeysInPage = 1000;

  std::string prefix_of(const std::string& folder) const {
    const std::string key = client_.key_of(folder);
    return key.empty() ? key : key + "/";
  }

  // With their whole keys as paths.
  Result<RemotePage> list_objects(const std::string& prefix, const std::string& cursor, size_t most,
                                  Query query = {}) {
    const std::string action = "list " + printable(client_.url_of(prefix));
    // Without the encoding, XML could not hold every key.
    S3Request request{.method = "GET",
                      .query = {{"list-type", "2"},
                                {"prefix", prefix},
                                {"encoding-type", "url"},
                                {"max-keys", std::to_string(most)}},
                      .document = "ListBucketResult"};
    request.query.merge(query);
    if (!cursor.empty()) request.query["continuation-token"] = cursor;
    const S3Reply reply = TRY(client_.call(action, request));
    const bool encoded = reply.text("EncodingType") == "url";
    RemotePage page;
    for (const pugi::xml_node item : reply.root().children("Contents")) {
      const std::string listed = item.child_value("Key"), etag = item.child_value("ETag");
      const std::string key = encoded ? decode_listed_key(listed) : listed;
      const auto size = parse_number(item.child_value("Size"));
      const auto time = parse_time(item.child_value("LastModified"), {}).value_or(std::nullopt);
      if (!key.starts_with(prefix) || !size || !time || etag.empty() || printable(etag) != etag)
        return fail(EIO, "cannot {}: the server's listing is malformed", action);
      page.entries.push_back(
          {.path = key, .size = *size, .atime = *time, .mtime = *time, .version = etag});
    }
    for (const pugi::xml_node item : reply.root().children("CommonPrefixes")) {
      const std::string listed = item.child_value("Prefix");
      const std::string key = encoded ? decode_listed_key(listed) : listed;
      if (!key.starts_with(prefix) || key.size() == prefix.size())
        return fail(EIO, "cannot {}: the server's listing is malformed", action);
      page.entries.push_back({.path = key, .kind = RemoteEntry::Kind::kPrefix});
    }
    if (reply.text("IsTruncated") == "false") return page;
    page.next = reply.text("NextContinuationToken");
    if (page.next.empty() || page.next == cursor)
      return fail(EIO, "cannot {}: the server's listing breaks off", action);
    return page;
  }

  Result<std::optional<RemoteEntry>> first_object(const std::string& prefix) {
    RemotePage page = TRY(list_objects(prefix, "", 1));
    while (page.entries.empty() && !page.next.empty())
      page = TRY(list_objects(prefix, page.next, 1));
    return page.entries.empty() ? std::nullopt : std::optional(page.entries.front());
  }

  // Between "a" and "a/b" come keys such as "a.txt", so the page may end before "a/b".
  Status mark_files_with_keys_below(RemotePage& page) {
    std::set<std::string_view> keys;
    for (const RemoteEntry& entry : page.entries) keys.insert(entry.path);
    for (RemoteEntry& entry : page.entries) {
      const std::string folder = entry.path + "/";
      const auto after = keys.lower_bound(folder);
      bool is_folder_too = after != keys.end() && after->starts_with(folder);
      if (after == keys.end() && !page.next.empty() && problem_of_key(entry.path).empty())
        is_folder_too = TRY(first_object(folder)).has_value();
      if (is_folder_too && !entry.path.ends_with('/'))
        entry.problem = "its key is also the folder of other keys, and a path cannot be both";
    }
    return {};
  }

  S3Client client_;
  const PathRange range_;
};

}  // namespace

Result<std::unique_ptr<RemoteTree>> open_s3_tree(StoreUrl url, const RemoteOptions& options,
                                                 PathRange range) {
  AwsProfile profile;
  S3Endpoint endpoint = TRY(find_s3_endpoint(profile, url.hosts[0]));
  return std::make_unique<S3Tree>(std::move(url), std::move(endpoint), std::move(profile), options,
                                  std::move(range));
}

}  // namespace packfs
