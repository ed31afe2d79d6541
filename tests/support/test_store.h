#pragma once

#include <map>

#include "packer/engine/writable_volume.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"

namespace packfs {

using Files = std::map<std::string, std::string>;  // bytes by path

// Sizes so small that a few files take every path through the engine, and then `more`.
Overrides small_settings(const Overrides& more = {});

// How much work a test does: the number in that environment variable, if it is set.
uint64_t number_from_environment(const char* name, uint64_t otherwise);
// The long tests of crashes take only every nth of their points, if PACKFS_CRASH_STRIDE says so.
inline uint64_t crash_stride() { return number_from_environment("PACKFS_CRASH_STRIDE", 1); }

// A store on a fake disk with a fake clock, used by paths. It starts closed.
// What the engine logs is dropped, unless PACKFS_TEST_LOG is 1.
class TestStore {
 public:
  static inline const std::string kPath = "/store";

  explicit TestStore(Overrides settings = small_settings());
  // The copy is closed, as after a kill.
  TestStore(const TestStore& other);

  // Of a store that is yet to be created.
  void encrypt();
  VolumeOptions options();
  // Creates the store if there is none.
  Status open();
  // These leave it closed.
  void create_in_format_1() const;
  void kill();
  void power_cut(uint64_t seed);

  // Writes a file anew, and makes the directories that lead to it.
  Status put(const std::string& path, std::string_view bytes);
  Status put(const Files& files);
  Status remove(const std::string& path);
  Result<std::string> get(const std::string& path) const;
  Result<Inode> inode(const std::string& path) const;
  // Whether the regular files are exactly these.
  testing::AssertionResult holds(const Files& expected) const;
  // Whether a check of every byte finds nothing.
  testing::AssertionResult is_sound() const;

  State::Pointer state() const { return volume->state(); }
  std::vector<Container> containers() const;
  std::vector<LeafRecord> leaves() const;
  // How many files of the tree are in leaves.
  uint64_t files_in_leaves() const;
  uint64_t stored_format() const;
  // The paths on the disk below one of the store's folders, or below all of them.
  std::vector<std::string> stored(const std::string& folder = "") const;
  uint64_t stored_bytes(const std::string& folder = "") const;
  void delete_folder(const std::string& folder) const;

  Overrides overrides;
  Time now{1'800'000'000};
  std::unique_ptr<FakeDisk> disk;
  std::unique_ptr<WritableVolume> volume;

 private:
  std::optional<NewKey> key_;
  std::unique_ptr<Keyring> keyring_ = std::make_unique<Keyring>();

  Result<Ino> make(std::string_view path, uint32_t mode);
};

// `count` files that do not compress, named `prefix` and a number.
Files noise_files(const std::string& prefix, size_t count, size_t bytes, uint64_t seed = 0);

}  // namespace packfs
