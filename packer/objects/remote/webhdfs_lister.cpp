#include "packer/objects/remote/webhdfs_lister.h"

namespace packfs {
namespace {

Result<HdfsPage> page_from(const nlohmann::json& listing, const std::string& after, bool last) {
  const nlohmann::json& statuses = json_member(listing, {"FileStatuses", "FileStatus"});
  if (!statuses.is_array()) return fail(EIO, "the server's listing is malformed");
  std::string name = after;
  for (const nlohmann::json& status : statuses) {
    name = json_text(json_member(status, {"pathSuffix"}));
    if (!json_member(status, {"length"}).is_number_unsigned())
      return fail(EIO, "the server's listing is malformed");
    if (name.empty()) return fail(ENOTDIR);
  }
  if (!last && name == after) return fail(EIO, "the server's listing breaks off");
  return HdfsPage{statuses, last ? "" : name};
}

}  // namespace

Result<HdfsPage> WebHdfsLister::page(const std::string& folder, const std::string& after) {
  return client_.http().fetch<HdfsPage>(
      "list " + printable(client_.url_of(folder)),
      [&](Http::Call& call) { return ask_for_page(call, folder, after); });
}

Result<HdfsPage> WebHdfsLister::ask_for_page(Http::Call& call, const std::string& folder,
                                             const std::string& after) {
  if (has_pages_ || !after.empty()) {
    const auto reply =
        client_.ask(call, "GET", folder,
                    after.empty() ? "LISTSTATUS_BATCH"
                                  : "LISTSTATUS_BATCH&startAfter=" + percent_encode(after));
    if (reply) {
      return page_from(json_member(*reply, {"DirectoryListing", "partialListing"}), after,
                       json_member(*reply, {"DirectoryListing", "remainingEntries"}) == 0);
    }
    if (!reply.failed_with(kBadRequest) || !after.empty()) return fail(reply.error());
    has_pages_ = false;
  }
  return page_from(TRY(client_.ask(call, "GET", folder, "LISTSTATUS")), after, /*last=*/true);
}

}  // namespace packfs
