#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/disk.h"

namespace packfs {

// What has been found out about a store, by whomever. Each note is a small file of its own in the
// store's directory, so that it lasts, and a reader can leave one without the store's lock. Where
// that cannot be written, the note is kept in memory. Thread-safe.
class Notes {
 public:
  // What a note says of its subject. It starts the name of the file.
  static constexpr std::string_view kDamaged = "damaged";
  static constexpr std::string_view kHealing = "healing";
  static constexpr std::string_view kHealed = "healed";

  static bool is_note(std::string_view file_name);

  Notes(Disk& disk, std::string directory, std::string_view kind)
      : disk_(disk), directory_(std::move(directory)), kind_(kind) {}

  // Keeps the first text for a subject, and returns whether this is it.
  bool add(const std::string& subject, std::string_view text);
  void remove(const std::string& subject);
  // Texts by subject.
  std::map<std::string, std::string> all() const;

 private:
  std::string path_of(std::string subject) const;

  Disk& disk_;
  const std::string directory_, kind_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> unwritten_;
};

// The causes of damage that is not mended.
class DamageNotes : public Notes {
 public:
  // Subjects that are no object's name.
  static inline const std::string kTree = "tree";
  static inline const std::string kRemoteTimeline = "remote-timeline";

  DamageNotes(Disk& disk, std::string directory) : Notes(disk, std::move(directory), kDamaged) {}
};

}  // namespace packfs
