#pragma once

// What ties a state directory to its remote store. But for this, and for the containers that have
// been sent, a state directory is a local store.

#include "packer/engine/storage/safeguards.h"
#include "packer/replication/remote_store.h"

namespace packfs {

struct WriterLease {
  std::string url;
  std::string place;    // as place_of gave it last
  WriterRecord record;  // our last claim; its token is chosen before the first
  // If not, the remote store has all that is here, and the state directory is only a cache.
  bool held = false;
  bool released = false;  // known to be free for other writers
  uint64_t sent_commit = 0;

  PACKFS_FIELDS(url, place, record, held, released, sent_commit)

  // Nothing for a local store.
  static Result<std::optional<WriterLease>> read(const StoreDirectory& directory);
  Status write(const StoreDirectory& directory) const;
};

// PACKFS_STATE, or a directory under XDG_STATE_HOME.
Result<std::string> default_state_directory(const std::string& url);
// Makes it if it is missing. Refuses one that holds anything else, untouched.
Status prepare_state_directory(const StoreDirectory& directory, const std::string& url);

// Gives the remote store the key files of its state directory.
Status send_key_files(const Safeguards& safeguards);

struct LeaseOptions {
  bool create = false;
  bool take_over = false;
  std::string purpose;
  Time now;
  // For one who was the writer a moment ago, and whom callers wait for. It asks no server, and
  // learns of a take-over when it next uploads.
  bool resumes = false;
  Keyring* keys = &process_keyring();
  const NewKey* new_key = nullptr;  // encrypts a store that is created
};

// Becomes the remote store's one writer, and leaves the locked state directory at its last commit.
// One that is still the writer, as after a crash, needs no network. Fails with EBUSY if another is.
Result<WriterLease> acquire_lease(const StoreDirectory& directory, const RemoteStore& remote,
                                  const LeaseOptions& options);

}  // namespace packfs
