#pragma once

#include <atomic>
#include <string>

#include "packer/objects/remote/webhdfs_client.h"

namespace packfs {

struct HdfsPage {
  // An array of FileStatus, each of which has a pathSuffix and a length.
  nlohmann::json statuses;
  std::string next;  // the name to go on after; "" on the last page
};

// Lists directories a page at a time, or whole if the server is older than Hadoop 2.8. Thread-safe.
class WebHdfsLister {
 public:
  explicit WebHdfsLister(WebHdfsClient& client) : client_(client) {}

  // The first page is after "". Fails with ENOTDIR for a file.
  Result<HdfsPage> page(const std::string& folder, const std::string& after);

 private:
  Result<HdfsPage> ask_for_page(Http::Call& call, const std::string& folder,
                                const std::string& after);

  WebHdfsClient& client_;
  std::atomic<bool> has_pages_ = true;
};

}  // namespace packfs
