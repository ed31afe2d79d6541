#pragma once

#include <leveldb/env.h>

#include <memory>

#include "base/crypto/record_cipher.h"

namespace packfs {

// `plain`, with the bytes of each file sealed in records (docs/store-format.md). Nothing is written
// twice, so a crash costs what it would without.
std::unique_ptr<leveldb::Env> make_encrypted_env(std::unique_ptr<leveldb::Env> plain,
                                                 std::shared_ptr<const RecordCipher> cipher);

}  // namespace packfs
