#include "packer/objects/encryption/encrypted_store.h"

#include <random>

#include "packer/objects/encryption/age_payload.h"
#include "packer/objects/local_store.h"
#include "tests/support/stored_bytes.h"

namespace packfs {
namespace {

class EncryptedObjects : public testing::Test {
 protected:
  EncryptedObjects() {
    must(disk.make_directory("/s"));
    must(put_object(*store, "a/one", plain));
  }
  std::string read(const std::string& name) const {
    return must(must(store->open(name))->read(0, 2 * plain.size()));
  }

  FakeDisk disk;
  StoreKey::Pointer key = NewKey().key;
  std::shared_ptr<ObjectStore> store =
      with_encryption(std::make_shared<LocalStore>(disk, "/s"), key, {"a"});
  std::string plain = noise(3 * age::kChunkBytes + 100, 1);
};

TEST_F(EncryptedObjects, AnyRangeReadsRight) {
  EXPECT_EQ(must(store->list("a")).at(0).size, plain.size());
  const auto object = must(store->open("a/one"));
  std::mt19937_64 dice(1);
  for (int round = 0; round < 200; ++round) {
    const uint64_t offset = dice() % 4 * age::kChunkBytes + dice() % 3 * 50;
    const uint64_t count = dice() % 4 * age::kChunkBytes + dice() % 3 * 50;
    ASSERT_EQ(must(object->read(offset, count)), plain.substr(offset, count));
  }
}

TEST_F(EncryptedObjects, AChangedChunkCostsOnlyItself) {
  std::string stored = must(disk.read_file("/s/a/one"));
  stored[kEncryptedStartBytes + age::kSealedChunkBytes] ^= 1;
  must(disk.replace_file("/s/a/one", stored));
  EXPECT_EQ(read("a/one"),
            plain.replace(age::kChunkBytes, age::kChunkBytes, age::kChunkBytes, '\0'));
}

TEST_F(EncryptedObjects, NothingComesOfARenamedOrForeignObject) {
  const std::string nothing(plain.size(), '\0');
  must(disk.rename("/s/a/one", "/s/a/two", /*replace=*/false));
  EXPECT_EQ(read("a/two"), nothing);
  must(put_object(*store, "a/three", plain));
  key = NewKey().key;
  EXPECT_EQ(read("a/three"), nothing);
}

TEST(EncryptedVolume, NoObjectIsTakenForAnother) {
  TestStore store;
  store.encrypt();
  must(store.open());
  const Files first = noise_files("a/", 5, 3000);
  for (const Files& files : {first, noise_files("b/", 5, 3000)}) {
    must(store.put(files));
    must(store.volume->committer().seal());
  }
  must(store.volume->close());
  store.kill();
  const auto containers = store.stored("containers");
  must(
      store.disk->replace_file(containers.front(), must(store.disk->read_file(containers.back()))));
  must(store.open());
  for (const auto& file : first) EXPECT_EQ(error_code(store.get(file.first)), kDamaged);
  EXPECT_FALSE(store.is_sound());
}

}  // namespace
}  // namespace packfs
