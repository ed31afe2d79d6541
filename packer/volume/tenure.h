#pragma once

// What ties a state directory to its remote store. But for this, and for the containers that have
// been sent, a state directory is a local store.

#include "packer/mirror/site.h"
#include "packer/volume/store_directory.h"

namespace packfs {

struct Tenure {
  std::string url;
  std::string place;    // as place_of gave it last
  WriterRecord record;  // our last claim; its token is chosen before the first
  // If not, the site has all that is here, and the state directory is only a cache.
  bool held = false;
  bool released = false;  // known to be free for other writers
  uint64_t sent_commit = 0;

  PACKFS_FIELDS(url, place, record, held, released, sent_commit)

  // Nothing for a local store.
  static Result<std::optional<Tenure>> read(const StoreDirectory& directory);
  Status write(const StoreDirectory& directory) const;
};

// PACKFS_STATE, or a directory under XDG_STATE_HOME.
Result<std::string> default_state_directory(const std::string& url);
// Makes it if it is missing. Refuses one that holds anything else, untouched.
Status prepare_state_directory(const StoreDirectory& directory, const std::string& url);

struct TenureOptions {
  bool create = false;
  bool take_over = false;
  std::string purpose;
  Time now;
};

// Becomes the site's one writer, and leaves the locked state directory at its last commit. One that
// is still the writer, as after a crash, needs no network. Fails with EBUSY if another is.
Result<Tenure> begin_tenure(const StoreDirectory& directory, const Site& site,
                            const TenureOptions& options);

}  // namespace packfs
