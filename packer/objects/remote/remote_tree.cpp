#include "packer/objects/remote/remote_tree.h"

#include "packer/objects/remote/backends.h"

namespace packfs {

Result<std::unique_ptr<RemoteTree>> connect_to_tree(const std::string& url,
                                                    const RemoteOptions& options, PathRange range) {
  const StoreUrl parsed = TRY(parse_store_url(url));
  return (parsed.scheme == "s3" ? open_s3_tree : open_webhdfs_tree)(parsed, options,
                                                                    std::move(range));
}

}  // namespace packfs
