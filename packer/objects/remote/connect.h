#pragma once

// Stores on S3 and HDFS, named by URL and configured by the environment and profile files.
//
// Their errors hold no secret. ENOENT always means that the server was asked and has no such
// object; a missing bucket, a refusal or trouble with the network is never that, nor kDamaged.
// An object that is removed while it is open reads as ENOENT. An upload whose reply is lost finds
// out whether it has won, but a second upload of the same bytes fails with EEXIST. `list("")` gives
// what lies directly under the prefix, folders included.

#include <chrono>
#include <stop_token>

#include "packer/objects/object_store.h"

namespace packfs {

// Whether it starts with "SCHEME://", even if the scheme is unknown.
bool is_url(std::string_view store);

// The one spelling of a URL, with no trailing slash. Fails with EINVAL if it is malformed or has a
// query or a password, which the error does not repeat.
Result<std::string> canonical_url(std::string_view url);

// The URL with the server that it means to this process: at another, it is another store.
Result<std::string> place_of(const std::string& url);

struct RemoteOptions {
  // How long one call goes on retrying, or stalls, before it fails.
  std::chrono::seconds patience{20};
  // Makes calls fail soon with ECANCELED, also those under way.
  std::stop_token stop;
};

// Contacts nothing and starts no thread, so it works in an outage and before a fork.
Result<std::unique_ptr<ObjectStore>> connect_to_store(const std::string& url,
                                                      const RemoteOptions& options);

// Writes twice to a randomly named object in the folder "probes", and removes it; on HDFS the empty
// folder stays. Fails with ENOTSUP if the server lets the second write replace the first.
Status check_put_if_absent(ObjectStore& store);

struct RemoteCounts {
  uint64_t requests = 0;  // sent, repeated ones included
  uint64_t retries = 0;
  uint64_t failures = 0;  // calls that gave up
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
};

// Of this process.
RemoteCounts remote_counts();

}  // namespace packfs
