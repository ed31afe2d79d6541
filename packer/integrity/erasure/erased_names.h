#pragma once

#include "index/table/overlay.h"
#include "index/tree/path.h"
#include "index/tree/records.h"

namespace packfs {

// A path under which erased files lay, with all that lay below it.
struct ErasedName {
  CommitNumber until = 0;  // what came there after this commit is another file
  // If not, it is an earlier name, and what had it before the erased file is another file too.
  bool listed = false;
  std::string path;

  PACKFS_FIELDS(until, listed, path)
};

// They are rows of the timeline while an erasure searches for them, so that it outlasts a crash.
void record_name(Overlay& commit, const ErasedName& name);
Result<std::vector<ErasedName>> recorded_names(const Table& state);
void forget_name(Overlay& commit, const ErasedName& name);

// All paths of an erasure, whatever their times, and which of them have been met.
struct SoughtPaths {
  PathSet all;
  PathSet met;

  bool covers(std::string_view path) {
    const std::string* around = find_around(all, path);
    if (around != nullptr) met.insert(*around);
    return around != nullptr;
  }
};

}  // namespace packfs
