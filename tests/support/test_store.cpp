#include "tests/support/test_store.h"

#include <cstdio>

#include "base/logging.h"
#include "packer/integrity/check.h"
#include "packer/replication/open.h"

namespace packfs {
namespace {

// The logger keeps the stream that it finds on its first use.
const bool kLogIsDropped = [] {
  if (number_from_environment("PACKFS_TEST_LOG", 0) != 0) return false;
  FILE* const real = std::exchange(stderr, std::fopen("/dev/null", "w"));
  log_info("");
  stderr = real;
  return true;
}();

std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

}  // namespace

Overrides small_settings(const Overrides& more) {
  Overrides settings{
      {"block-size", "64K"},  {"frame-size", "4K"},          {"small-file", "8K"},
      {"merge-count", "3"},   {"fold-extents", "4"},         {"partition-size", "8K"},
      {"archive-level", "4"}, {"archive-frame-size", "16K"}, {"cache-size", "4M"},
      {"keep", "0"},          {"leaf-files", "4"},           {"parity", "0"}};
  settings.insert(settings.end(), more.begin(), more.end());
  return settings;
}

uint64_t number_from_environment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : must(parse_number(text));
}

Files noise_files(const std::string& prefix, size_t count, size_t bytes, uint64_t seed) {
  Files files;
  for (size_t index = 0; index < count; ++index) {
    const std::string path = fmt::format("{}{:03}", prefix, index);
    files[path] = noise(bytes, checksum(path, seed));
  }
  return files;
}

TestStore::TestStore(Overrides settings)
    : overrides(std::move(settings)), disk(std::make_unique<FakeDisk>()) {}

TestStore::TestStore(const TestStore& other)
    : overrides(other.overrides), now(other.now), disk(other.disk->clone()), key_(other.key_) {
  keyring_->sources() = other.keyring_->sources();
}

void TestStore::encrypt() {
  const age::Identity user = age::Identity::generate();
  key_.emplace();
  key_->files["user"] = key_file_for(*key_->key, user.recipient());
  keyring_->sources().given = age::Secrets{{user}};
}

VolumeOptions TestStore::options() {
  return {.disk = disk.get(),
          .clock = [this] { return now; },
          .overrides = overrides,
          .keys = keyring_.get(),
          .create = true,
          .new_key = key_ ? &*key_ : nullptr};
}

Status TestStore::open() {
  volume = TRY(open_writer(kPath, options()));
  return {};
}

void TestStore::create_in_format_1() const {
  const StoreDirectory directory(*disk, kPath);
  must(directory.create_if_missing(now));
  must(directory.write_setting("format", "1"));
}

void TestStore::kill() {
  disk->crash_after(0);  // or destructors would tidy up
  volume.reset();
  disk->kill();
}

void TestStore::power_cut(uint64_t seed) {
  kill();
  disk->power_cut(seed);
}

Result<Inode> TestStore::inode(const std::string& path) const {
  return volume->reader().view().tree().resolve(path);
}

Result<Ino> TestStore::make(std::string_view path, uint32_t mode) {
  const auto found = inode(std::string(path));
  if (!found.failed_with(ENOENT)) return TRY(found).ino;
  const Ino parent = TRY(make(directory_of(path), S_IFDIR | 0755));
  return TRY(volume->writer().apply(change::Create{parent, name_of(path), mode})).ino;
}

Status TestStore::put(const std::string& path, std::string_view bytes) {
  const Ino ino = TRY(make(path, S_IFREG | 0644));
  if (TRY(inode(path)).size > 0)
    TRY(volume->writer().apply(change::SetAttributes{.ino = ino, .size = 0}));
  for (uint64_t done = 0; done < bytes.size();) {
    done += TRY(volume->writer().write(ino, done, bytes.substr(done)));
  }
  return {};
}

Status TestStore::put(const Files& files) {
  for (const auto& [path, bytes] : files) TRY(put(path, bytes));
  return {};
}

Status TestStore::remove(const std::string& path) {
  const Inode found = TRY(inode(path));
  const Ino parent = TRY(inode(std::string(directory_of(path)))).ino;
  TRY(volume->writer().apply(change::Remove{parent, name_of(path), found.is_directory()}));
  return {};
}

Result<std::string> TestStore::get(const std::string& path) const {
  const Ino ino = TRY(inode(path)).ino;
  return volume->reader().read(volume->reader().view(), ino, 0, kMaxFileBytes);
}

testing::AssertionResult TestStore::holds(const Files& expected) const {
  std::vector<std::string> extra;
  const Status walked =
      volume->reader().view().tree().walk(kRootIno, "", [&](auto& path, Link, const Inode& inode) {
        if (inode.is_file() && !expected.contains(path)) extra.push_back(path);
        return true;
      });
  if (!walked) return succeeded(walked);
  if (!extra.empty()) return testing::AssertionFailure() << extra[0] << " should not exist";
  for (const auto& [path, bytes] : expected) {
    const auto found = get(path);
    if (!found) return succeeded(found) << " (" << path << ")";
    if (*found != bytes) return testing::AssertionFailure() << path << " has the wrong bytes";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult TestStore::is_sound() const {
  const auto report = check(*volume, /*data=*/true, no_progress);
  if (!report || report->damage.empty()) return succeeded(report);
  return testing::AssertionFailure() << report->damage[0].path << ": " << report->damage[0].cause;
}

std::vector<Container> TestStore::containers() const {
  return must(all_records<Container>(*state(), keys::kContainers));
}

std::vector<LeafRecord> TestStore::leaves() const {
  return must(all_records<LeafRecord>(*state(), keys::kLeaves));
}

uint64_t TestStore::files_in_leaves() const {
  uint64_t files = 0;
  for (const LeafRecord& leaf : leaves()) files += leaf.count(kLive);
  return files;
}

uint64_t TestStore::stored_format() const {
  return must(StoreDirectory(*disk, kPath).read_settings()).settings.format;
}

std::vector<std::string> TestStore::stored(const std::string& folder) const {
  std::vector<std::string> paths = disk->files();
  std::erase_if(paths, [&](auto& path) { return !is_within(path, join_path(kPath, folder)); });
  return paths;
}

uint64_t TestStore::stored_bytes(const std::string& folder) const {
  uint64_t total = 0;
  for (const std::string& path : stored(folder)) {
    // LevelDB deletes files in the background.
    if (const auto file = disk->open(path, OpenMode::kRead)) total += must((*file)->size());
  }
  return total;
}

void TestStore::delete_folder(const std::string& folder) const {
  for (const std::string& path : stored(folder)) must(disk->remove(path));
  if (folder == "index") must(disk->remove(kPath + "/index/contents"));
  must(disk->remove(join_path(kPath, folder)));
  must(disk->sync_directory(kPath));
}

}  // namespace packfs
