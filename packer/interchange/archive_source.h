#pragma once

// What the readers of archives share. Others use archive.h.

#include <sys/stat.h>

#include <deque>
#include <unordered_map>
#include <vector>

#include "packer/interchange/stored_file.h"

namespace packfs {

struct ArchiveFile {
  Descriptor descriptor;  // none for one that lies elsewhere
  std::string name;       // for messages
  ArchiveOptions options;
  struct stat status {};
  std::optional<uint64_t> start;         // nothing for a pipe
  std::shared_ptr<StoredFolder> folder;  // if it is one

  uint64_t size() const { return S_ISREG(status.st_mode) ? status.st_size - start.value_or(0) : 0; }
  FileRange range() const { return {descriptor.get(), start.value_or(0), size()}; }
};

// Names the archive in every failure.
class ArchiveSource : public Source {
 public:
  Result<std::optional<Item>> next() final;
  Result<Piece> read() final;
  Position position() const final { return meter_->position(); }

 protected:
  ArchiveSource(ArchiveFile file, std::unique_ptr<Meter> meter)
      : file_(std::move(file)), meter_(std::move(meter)) {}

  // An item of that type, with all that a format may not record; or with a problem, if `name` as
  // the archive has it cannot be a path.
  Item item_named(std::string_view name, uint32_t type) const;
  // As ArchiveOptions::names_from asks.
  Result<std::string> converted_name(const std::string& name) const;
  // For a problem that does not cost the item: it follows as an item of its own.
  void report_later(const Item& item, std::string problem);
  // Reports it later if an earlier item that was passed here has its path, unless both are folders.
  void expect_once(const Item& item);

  const ArchiveOptions& options() const { return file_.options; }
  FileRange range() const { return file_.range(); }
  StoredFolder& folder() { return *file_.folder; }
  Meter& meter() { return *meter_; }

 private:
  virtual Result<std::optional<Item>> next_item() = 0;
  virtual Result<Piece> next_piece() = 0;

  ArchiveFile file_;
  std::unique_ptr<Meter> meter_;
  std::deque<Item> reports_;
  std::unordered_map<uint64_t, bool> is_folder_;  // by the checksum of the path
};

Failure unknown_format();
Item problem_item(std::string_view name, std::string problem);
// As Item::path wants it. Fails with EINVAL for a name with ".." or NUL.
Result<std::string> relative_path(std::string_view name);
// Turns each %XX into its byte. Nothing if a percent sign starts something else.
std::optional<std::string> unescape(std::string_view text);

using OpenedSource = Result<std::unique_ptr<Source>>;

// `bytes` reads the file, and counts on `meter`.
Result<bool> starts_tar(Stream& bytes);
// It may be compressed.
OpenedSource open_tar(ArchiveFile file, std::unique_ptr<Meter> meter,
                      std::unique_ptr<Stream> bytes);
bool starts_sequence_file(std::string_view bytes);
OpenedSource open_sequence_file(ArchiveFile file, std::unique_ptr<Meter> meter,
                                std::unique_ptr<Stream> bytes);
// `file` is no pipe.
OpenedSource open_seven_zip(ArchiveFile file);
// These give null, and leave their argument as it is, if it is something else.
OpenedSource open_zip(ArchiveFile& file);
OpenedSource open_har(ArchiveFile& folder);
OpenedSource open_sequence_folder(ArchiveFile& folder);

}  // namespace packfs
