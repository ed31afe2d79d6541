// The real age program is the judge of the format, in tests/mount/test_encryption.py.

#include "packer/objects/encryption/age_payload.h"
#include "tests/support/expect.h"
#include "tests/support/noise.h"

namespace packfs::age {
namespace {

const std::string kFileKey(kFileKeyBytes, 'k');

TEST(Age, EachSizeComesBackAndNoShorterFileDoes) {
  const Secrets secrets{{Identity::generate()}};
  const Stanza stanza = wrap_for(secrets.identities[0].recipient(), kFileKey);
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{1}, kChunkBytes, kChunkBytes + 1, 2 * kChunkBytes}) {
    const std::string file = encrypt(stanza, kFileKey, noise(size, 1));
    EXPECT_EQ(must(decrypt(file, secrets)), noise(size, 1));
    for (const uint64_t cut : {uint64_t{1}, uint64_t{17}, std::min(file.size(), kSealedChunkBytes)})
      EXPECT_EQ(error_code(decrypt(file.substr(0, file.size() - cut), secrets)), kDamaged);
    EXPECT_EQ(error_code(decrypt(file + "x", secrets)), kDamaged);
  }
}

TEST(Age, NoChangedByteGoesUnnoticed) {
  const Secrets secrets{{Identity::generate()}};
  const std::string file =
      encrypt(wrap_for(secrets.identities[0].recipient(), kFileKey), kFileKey, "plain");
  for (size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 1;
    EXPECT_FALSE(decrypt(changed, secrets)) << at;
  }
}

TEST(Age, AnotherSecretIsNoDamage) {
  const std::string file = encrypt(wrap_with_passphrase("right", kFileKey, 2), kFileKey, "plain");
  EXPECT_EQ(must(decrypt(file, {.passphrase = "right"})), "plain");
  EXPECT_EQ(error_code(decrypt(file, {.passphrase = "wrong"})), EKEYREJECTED);
  EXPECT_EQ(error_code(decrypt(file, {{Identity::generate()}})), EKEYREJECTED);
}

TEST(Age, AMistypedKeyIsRefusedAndNotRepeated) {
  const Identity identity = Identity::generate();
  std::string text = identity.text();
  EXPECT_EQ(must(Identity::parse_all("\xef\xbb\xbf# mine\r\n" + text + " \r\n"))[0].secret,
            identity.secret);
  EXPECT_EQ(must(Recipient::parse(identity.recipient().text())).point, identity.recipient().point);
  EXPECT_FALSE(has_secret(Recipient::parse(text).error().message));
  text.back() = text.back() == 'Q' ? 'P' : 'Q';
  const auto refused = Identity::parse_all(text);
  ASSERT_EQ(error_code(refused), EINVAL);
  EXPECT_EQ(refused.error().message.find(text.substr(20, 10)), std::string::npos);
}

}  // namespace
}  // namespace packfs::age
