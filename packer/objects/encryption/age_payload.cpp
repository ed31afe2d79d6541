#include "packer/objects/encryption/age_payload.h"

namespace packfs::age {
namespace {

std::string chunk_nonce(uint64_t index, bool last) {
  std::string nonce(crypto::kNonceBytes, '\0');
  nonce.back() = last ? 1 : 0;
  for (size_t place = nonce.size() - 2; index > 0; index >>= 8)
    nonce[place--] = static_cast<char>(index);
  return nonce;
}

}  // namespace

void PayloadKey::seal(uint64_t index, bool last, std::string_view plain, std::string& out) const {
  crypto::seal(key_, chunk_nonce(index, last), {}, plain, out);
}

bool PayloadKey::unseal(uint64_t index, bool last, std::string_view sealed,
                        std::string& out) const {
  // Only an empty file ends in an empty chunk.
  return (index == 0 || sealed.size() > crypto::kTagBytes) &&
         crypto::unseal(key_, chunk_nonce(index, last), {}, sealed, out);
}

std::string encrypt(const Stanza& stanza, std::string_view file_key, std::string_view plain) {
  const std::string nonce = crypto::random_bytes(kPayloadNonceBytes);
  const PayloadKey key(file_key, nonce);
  std::string file = Header::make({stanza}, file_key).encode() + nonce;
  for (size_t at = 0; at == 0 || at < plain.size(); at += kChunkBytes)
    key.seal(at / kChunkBytes, plain.size() - at <= kChunkBytes, plain.substr(at, kChunkBytes),
             file);
  return file;
}

Result<std::string> decrypt(std::string_view file, const Secrets& secrets) {
  const Header header = TRY(Header::parse(file));
  const std::string file_key = TRY(header.file_key(secrets));
  file.remove_prefix(header.encode().size());
  if (file.size() < kPayloadNonceBytes) return fail(kDamaged, "it is cut short");
  const PayloadKey key(file_key, file.substr(0, kPayloadNonceBytes));
  file.remove_prefix(kPayloadNonceBytes);
  std::string plain;
  for (size_t at = 0; at == 0 || at < file.size(); at += kSealedChunkBytes) {
    if (!key.unseal(at / kSealedChunkBytes, file.size() - at <= kSealedChunkBytes,
                    file.substr(at, kSealedChunkBytes), plain))
      return fail(kDamaged, "it was changed or cut");
  }
  return plain;
}

}  // namespace packfs::age
