#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/disk.h"

namespace packfs {

// What has been found damaged in a store, by whomever. Each note is a small file of its own in the
// store's directory, so that it lasts, and a reader can leave one without the store's lock. Where
// that cannot be written, the note is kept in memory. Thread-safe.
class DamageNotes {
 public:
  // Subjects that are no object's name.
  static inline const std::string kTree = "tree";
  static inline const std::string kRemoteTimeline = "remote-timeline";

  static constexpr std::string_view kFilePrefix = "damaged-";

  DamageNotes(Disk& disk, std::string directory) : disk_(disk), directory_(std::move(directory)) {}

  // Keeps the first cause for a subject.
  void add(const std::string& subject, std::string_view cause);
  void remove(const std::string& subject);
  // Causes by subject.
  std::map<std::string, std::string> all() const;

 private:
  std::string path_of(std::string subject) const;

  Disk& disk_;
  const std::string directory_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> unwritten_;
};

}  // namespace packfs
