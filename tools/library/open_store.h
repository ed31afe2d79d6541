#pragma once

#include <mutex>

#include "packer/reading/fixed_tree.h"
#include "tools/client/edits.h"

namespace packfs {

// One state of a store, which lasts for as long as anybody reads it.
struct ShownState {
  std::unique_ptr<Volume> volume;
  FixedTree tree;
  CommitNumber commit = 0;
  std::string position;
};

// The commit that a position or a WHEN names. See resolve_when.
Result<CommitNumber> commit_named(const Volume& volume, std::string_view text, bool as_start);

// What a program has opened. Thread-safe.
class OpenStore {
 public:
  struct Options {
    bool writes = false;
    std::optional<std::string> as_of, identity, passphrase;
  };

  // Call it first.
  Status open(const std::string& target, const Options& options);

  Result<std::shared_ptr<const ShownState>> shown();
  Status edit(const TreeEdit& edit);

 private:
  Status load_keys(const Options& options);
  Status prepare_for_writing(bool has_key);
  Result<std::unique_ptr<Volume>> open_newest();
  Result<std::shared_ptr<const ShownState>> open_state(const std::optional<std::string>& as_of);

  std::string target_;
  bool writes_ = false;
  Keyring keys_;

  std::mutex mutex_;
  std::shared_ptr<const ShownState> shown_;  // null after an edit, until it is needed
};

}  // namespace packfs
