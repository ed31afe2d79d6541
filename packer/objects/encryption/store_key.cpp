#include "packer/objects/encryption/store_key.h"

#include "base/coding.h"

namespace packfs {
namespace {

std::string derive(const age::Identity& identity, std::string_view purpose) {
  return crypto::hkdf(identity.secret, {}, fmt::format("packfs/{}", purpose));
}

}  // namespace

StoreKey::StoreKey(age::Identity identity)
    : secrets_{{identity}},
      recipient_(identity.recipient()),
      binding_key_(derive(identity, "names")),
      id_(Decoder(derive(identity, "id")).fixed(8) | 1) {}

std::shared_ptr<const RecordCipher> StoreKey::cipher_for(std::string_view purpose) const {
  return std::make_shared<const RecordCipher>(derive(identity(), purpose));
}

// Without its folder, since repair moves objects.
age::Stanza StoreKey::binding(std::string_view name, std::string_view file_key) const {
  return {
      {"packfs"},
      crypto::hmac(binding_key_, std::string(file_key).append(name.substr(name.rfind('/') + 1)))};
}

age::Header StoreKey::header_for(std::string_view name, std::string_view file_key) const {
  return age::Header::make({age::wrap_for(recipient_, file_key), binding(name, file_key)},
                           file_key);
}

Result<std::string> StoreKey::file_key_of(std::string_view name, const age::Header& header) const {
  auto file_key = header.file_key(secrets_);
  if (file_key.failed_with(EKEYREJECTED))
    return fail(kDamaged, "it was changed, or is another store's");
  if (!crypto::are_equal(header.stanzas.back().body, binding(name, TRY(file_key)).body))
    return fail(kDamaged, "it was not written under this name");
  return file_key;
}

}  // namespace packfs
