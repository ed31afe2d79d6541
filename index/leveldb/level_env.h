#pragma once

#include <leveldb/env.h>

#include <memory>

#include "base/disk.h"

namespace packfs {

// Puts LevelDB's files on a Disk. Crash tests then cover them, and a bad sector gives an error
// where LevelDB's own mmap would give SIGBUS. It takes no lock: the store's lock covers the index.
std::unique_ptr<leveldb::Env> make_level_env(Disk& disk);

}  // namespace packfs
