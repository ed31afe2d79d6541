#pragma once

// The list of what an import or a verification failed on: a line each, with the path in the source,
// escaped as for a terminal, a tab, and the cause.

#include <unordered_set>

#include "packer/transfer/import.h"
#include "tools/commands/support/report.h"

namespace packfs {

// Says each failure once, and lists it.
class FailureList {
 public:
  explicit FailureList(const Session& session);

  Status add(const std::string& path, const std::string& cause);
  // Only lists it, for a caller that speaks of many at once.
  Status add_quietly(const std::string& path, const std::string& cause);
  Complaint complaint() {
    return [this](const std::string& path, const std::string& cause) { return add(path, cause); };
  }
  // Completes the list, and adds it to the report. Returns the exit status. Unless the work was
  // `complete`, what an earlier list names stays on it.
  Result<int> finish(bool complete, Json& json, std::string& text);

 private:
  bool is_new(const std::string& path);
  Status list(const std::string& path, const std::string& cause);
  Status append(std::string_view lines) const;

  Console& console_;
  const bool named_;
  const bool can_retry_;
  const bool encrypted_;  // then no name may lie in the store's directory
  const std::string path_;
  Descriptor file_;
  uint64_t count_ = 0;
  std::unordered_set<uint64_t> told_;  // by checksum, up to a limit
};

// Takes CRLF, a byte-order mark, and lines that are only a path.
Result<std::shared_ptr<const PathSet>> read_failure_list(const std::string& file);

}  // namespace packfs
