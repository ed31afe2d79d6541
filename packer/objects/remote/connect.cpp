#include "packer/objects/remote/connect.h"

#include "base/random.h"
#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/backends.h"
#include "packer/objects/remote/environment.h"

namespace packfs {

bool is_url(std::string_view store) {
  const size_t mark = store.find("://");
  return mark != std::string_view::npos && is_word(store.substr(0, mark), "+-");
}

Result<std::string> canonical_url(std::string_view url) { return TRY(parse_store_url(url)).text(); }

Result<std::string> place_of(const std::string& url) {
  const StoreUrl parsed = TRY(parse_store_url(url));
  if (parsed.scheme != "s3") return url;
  return url + " at " + TRY(find_s3_endpoint(AwsProfile(), parsed.hosts[0])).bucket_url;
}

Result<std::unique_ptr<ObjectStore>> connect_to_store(const std::string& url,
                                                      const RemoteOptions& options) {
  const StoreUrl parsed = TRY(parse_store_url(url));
  return (parsed.scheme == "s3" ? open_s3_store : open_webhdfs_store)(parsed, options);
}

Status check_put_if_absent(ObjectStore& store) {
  const std::string name = fmt::format("probes/{:016x}", random_number());
  TRY(put_object(store, name, "first"));
  const Status second = put_object(store, name, "second");
  if (second.failed_with(EEXIST)) return store.remove(name);
  TRY(second);
  std::ignore = store.remove(name);
  return fail(
      ENOTSUP,
      "the server ignores put-if-absent (If-None-Match): it let one object replace another, "
      "so two writers could ruin the store; use a server that has conditional writes");
}

}  // namespace packfs
