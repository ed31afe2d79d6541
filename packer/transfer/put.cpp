#include "packer/transfer/put.h"

#include <thread>
#include <unordered_map>

#include "index/tree/path.h"
#include "index/tree/path_finder.h"
#include "packer/transfer/import.h"

namespace packfs {
namespace {

Status check_new_path(std::string_view path) {
  if (is_within(path, kReservedName))
    return fail(EPERM, "'{}' is reserved at the top", kReservedName);
  if (path.size() <= kMaxNameBytes) return {};
  const auto is_too_long = [](std::string_view name) { return name.size() > kMaxNameBytes; };
  if (path.size() <= kMaxPathBytes && std::ranges::none_of(split(path, '/'), is_too_long))
    return {};
  return fail(ENAMETOOLONG, "'{}...' is too long: a name may have {} bytes, and a path {}",
              printable(path.substr(0, 80)), kMaxNameBytes, kMaxPathBytes);
}

// Each directory's files are packed together, whatever their order was.
Result<std::vector<const FileToPut*>> in_packing_order(Volume& volume,
                                                       std::span<const FileToPut> files) {
  std::unordered_map<std::string_view, size_t> numbers;
  std::vector<std::vector<const FileToPut*>> groups;
  for (const FileToPut& file : files) {
    TRY(check_new_path(file.path));
    if (file.path.ends_with('/')) {
      // An import would replace it, or change its attributes.
      const auto present = volume.reader().view().tree().resolve(file.path);
      if (present && present->is_directory()) continue;
      if (present) return fail(EEXIST, "'{}' is a file", printable(file.path));
    }
    const auto [known, is_new] = numbers.try_emplace(directory_of(file.path), groups.size());
    (is_new ? groups.emplace_back() : groups[known->second]).push_back(&file);
  }
  std::vector<const FileToPut*> ordered;
  for (const auto& group : groups) ordered.insert(ordered.end(), group.begin(), group.end());
  return ordered;
}

class MemorySource final : public Source {
 public:
  MemorySource(std::vector<const FileToPut*> files, const PutOptions& options)
      : files_(std::move(files)), options_(options) {}

  Result<std::optional<Item>> next() override {
    if (given_ == files_.size()) return std::optional<Item>();
    const FileToPut& file = *files_[given_++];
    const bool is_directory = file.path.ends_with('/');
    offset_ = 0;
    return std::optional(
        Item{.path = std::string(file.path.substr(0, file.path.size() - (is_directory ? 1 : 0))),
             .mode = is_directory ? S_IFDIR | 0755U : S_IFREG | 0644U,
             .uid = options_.uid,
             .gid = options_.gid,
             .atime = file.mtime,
             .mtime = file.mtime,
             .size = file.bytes.size()});
  }

  Result<Piece> read() override {
    const std::string_view piece = files_[given_ - 1]->bytes.substr(offset_, kMaxContentBytes);
    return Piece{std::exchange(offset_, offset_ + piece.size()), piece};
  }

  Position position() const override { return {given_, files_.size()}; }

 private:
  const std::vector<const FileToPut*> files_;
  const PutOptions options_;
  size_t given_ = 0;
  uint64_t offset_ = 0;
};

// An import tells why it refuses a file in words alone.
Result<int> code_of_refusal(const Tree& tree, std::string_view path) {
  if (const auto present = tree.resolve(path)) return present->is_directory() ? EISDIR : EEXIST;
  const size_t reached = TRY(Lookup().follow(tree, path)).bytes;
  return tree.resolve(path.substr(0, path.find('/', reached + 1))) ? ENOTDIR : EINVAL;
}

}  // namespace

Status put_files(WritableVolume& volume, std::span<const FileToPut> files,
                 const PutOptions& options, const Progress& progress) {
  MemorySource source(TRY(in_packing_order(volume, files)), options);
  const Complaint refuse = [&](const std::string& path, const std::string& cause) -> Status {
    const int code = TRY(code_of_refusal(volume.reader().view().tree(), path));
    return fail(code, "cannot put '{}': {}", printable(path), cause);
  };
  ImportReport report;
  return import_tree(volume, source,
                     {.existing = options.replaces ? Existing::kReplaceFiles : Existing::kFail,
                      .proof = Proof::kNone,
                      .threads = std::clamp(std::thread::hardware_concurrency(), 1U, 32U)},
                     progress, refuse, report);
}

}  // namespace packfs
