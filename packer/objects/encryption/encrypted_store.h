#pragma once

#include "packer/objects/encryption/store_key.h"
#include "packer/objects/object_store.h"

namespace packfs {

// What precedes the chunks of each object. It is random, so it tells one object from all others.
inline constexpr uint64_t kEncryptedStartBytes = 238;

// `inner`, with each object in one of `folders` kept as an age file. Sizes are those of the plain
// bytes, and a read fetches only the chunks that it needs. What is not authentic reads as zeros, as
// a bad sector does, so that it harms no more than it must. An object that is copied between two
// such stores with one key keeps its stored bytes.
//
// `key` must outlive the store. While it is null, those objects fail with ENOKEY.
std::shared_ptr<ObjectStore> with_encryption(std::shared_ptr<ObjectStore> inner,
                                             const StoreKey::Pointer& key,
                                             std::vector<std::string> folders);

}  // namespace packfs
