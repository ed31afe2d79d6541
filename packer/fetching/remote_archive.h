#pragma once

#include "packer/fetching/fetcher.h"
#include "packer/interchange/archive.h"

namespace packfs {

// As open_archive, for `top`, which is what `url` names. It makes no local copy, and fetches up to
// 64 MiB of a file ahead.
Result<std::unique_ptr<Source>> open_remote_archive(const std::shared_ptr<Fetcher>& fetcher,
                                                    const std::string& url, const RemoteEntry& top,
                                                    const ArchiveOptions& options);

}  // namespace packfs
