#include "packer/fetching/store_in_source.h"

#include <algorithm>

#include "index/tree/path.h"
#include "packer/objects/remote/url.h"

namespace packfs {
namespace {

// Every store at a URL has numbered records of its writers (docs/store-format.md).
Result<bool> holds_a_store(const StoreUrl& url, const FetchOptions& options) {
  const auto fetcher = TRY(Fetcher::connect(url.text(), options));
  const auto page = fetcher->take(fetcher->list("writers", ""));
  if (page.failed_with(ENOENT) || page.failed_with(ENOTDIR) || page.failed_with(EACCES))
    return false;
  return std::ranges::any_of(TRY(page).entries, [](const RemoteEntry& record) {
    return base_name(record.path).size() == 10 && parse_number(base_name(record.path));
  });
}

}  // namespace

Result<std::optional<std::string>> find_store_in_source(const std::string& source_url,
                                                        const std::string& store_url,
                                                        const FetchOptions& options) {
  const StoreUrl source = TRY(parse_store_url(source_url)), store = TRY(parse_store_url(store_url));
  const bool source_in_store = is_within(source.path, store.path);
  if ((source.scheme == "s3") != (store.scheme == "s3") ||
      (!source_in_store && !is_within(store.path, source.path))) {
    return std::optional<std::string>();
  }
  if (source.hosts != store.hosts &&
      !TRY(holds_a_store({source.scheme, source.user, source.hosts, store.path}, options))) {
    return std::optional<std::string>();
  }
  if (source_in_store) return fail(EINVAL, "{} lies in the store itself", source_url);
  return std::optional(store.path.substr(source.path.empty() ? 0 : source.path.size() + 1));
}

}  // namespace packfs
