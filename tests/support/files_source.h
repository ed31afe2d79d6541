#pragma once

#include "packer/transfer/import.h"
#include "tests/support/test_store.h"

namespace packfs {

// Regular files with mode 0644, with no items for their directories.
class FilesSource final : public Source {
 public:
  explicit FilesSource(Files files) : files_(std::move(files)), next_(files_.begin()) {}

  Result<std::optional<Item>> next() override {
    if (next_ == files_.end()) return std::optional<Item>();
    const auto& [path, bytes] = *next_++;
    rest_ = {0, bytes};
    return std::optional(Item{.path = path, .mode = S_IFREG | 0644, .size = bytes.size()});
  }

  Result<Piece> read() override {
    const Piece piece{rest_.offset, rest_.bytes.substr(0, 5000)};
    rest_ = {piece.offset + piece.bytes.size(), rest_.bytes.substr(piece.bytes.size())};
    return piece;
  }

  Position position() const override { return {}; }

 private:
  const Files files_;
  Files::const_iterator next_;
  Piece rest_;
};

// An item that fails makes it all fail.
inline Result<ImportReport> import_files(WritableVolume& volume, const Files& files) {
  FilesSource source(files);
  ImportReport report;
  const auto refuse = [](auto& path, auto& cause) -> Status {
    return fail(EINVAL, "{}: {}", path, cause);
  };
  TRY(import_tree(volume, source, {}, no_progress, refuse, report));
  return report;
}

}  // namespace packfs
