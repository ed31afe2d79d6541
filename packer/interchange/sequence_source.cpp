// SequenceFiles as a tree: each key is a path, and its value the file's bytes.

#include <algorithm>

#include "base/text.h"
#include "packer/interchange/archive_source.h"
#include "packer/interchange/sequence_reader.h"

namespace packfs {
namespace {

// "hdfs://host:8020/a/b" and "file:/a/b" are "/a/b". Hadoop does not escape such keys.
std::string_view without_location(std::string_view key) {
  const size_t colon = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.");
  if (colon == 0 || colon == std::string_view::npos) return key;
  const std::string_view scheme = key.substr(0, colon);
  const std::string_view rest = key.substr(colon);
  if (rest.starts_with("://")) return rest.substr(std::min(rest.find('/', 3), rest.size()));
  const bool is_url = rest.starts_with(":/") && (scheme == "file" || scheme.ends_with("fs"));
  return is_url ? rest.substr(1) : key;
}

class SequenceSource final : public ArchiveSource {
 public:
  // Of one file.
  SequenceSource(ArchiveFile file, std::unique_ptr<Meter> counter, std::unique_ptr<Stream> bytes)
      : ArchiveSource(std::move(file), std::move(counter)), bytes_(std::move(bytes)) {}
  // Of a folder.
  SequenceSource(ArchiveFile file, std::unique_ptr<Meter> counter, std::vector<std::string> parts)
      : ArchiveSource(std::move(file), std::move(counter)), parts_(std::move(parts)) {}

  Status start() { return reader_.emplace(*bytes_, meter()).read_header(); }

 private:
  Result<std::optional<Item>> next_item() override {
    while (reader_ || next_part_ < parts_.size()) {
      auto item = next_record();
      if (item && *item) return item;
      reader_.reset();
      if (item) continue;
      if (parts_.empty() || item.failed_with(EFBIG) || item.failed_with(ECANCELED)) return item;
      // The other parts are none the worse for it.
      return problem_item(parts_[next_part_ - 1], item.error().message);
    }
    return std::nullopt;
  }

  Result<std::optional<Item>> next_record() {
    TRY(std::exchange(read_failure_, {}));
    if (!reader_) {
      const auto part = TRY(folder().open(parts_[next_part_++]));
      bytes_ = std::make_unique<StoredStream>(part, meter());
      TRY(start());
    }
    const auto record = TRY(reader_->next());
    if (!record) return std::nullopt;
    Item item = item_named(without_location(record->key.value_or(std::to_string(count_))), S_IFREG);
    if (item.problem.empty()) item.size = record->size.value_or(0);
    ++count_;
    offset_ = 0;
    return item;
  }

  Result<Piece> next_piece() override {
    TRY(read_failure_);
    if (!reader_) return Piece{};
    const auto bytes = reader_->read();
    if (!bytes) read_failure_ = fail(bytes.error());
    return Piece{std::exchange(offset_, offset_ + bytes.value_or("").size()), TRY(bytes)};
  }

  std::vector<std::string> parts_;
  size_t next_part_ = 0;
  std::unique_ptr<Stream> bytes_;
  std::optional<SequenceReader> reader_;
  Status read_failure_;
  uint64_t count_ = 0;
  uint64_t offset_ = 0;
};

// Nothing if it is no SequenceFile.
std::optional<uint64_t> size_of_part(StoredFolder& folder, const std::string& name) {
  const auto file = folder.open(name);
  if (!file || !starts_sequence_file((*file)->read(0, 4).value_or(""))) return std::nullopt;
  return (*file)->size();
}

}  // namespace

bool starts_sequence_file(std::string_view bytes) {
  return bytes.size() >= 4 && bytes.starts_with("SEQ") && bytes[3] >= 1 && bytes[3] <= 6;
}

OpenedSource open_sequence_file(ArchiveFile file, std::unique_ptr<Meter> meter,
                                std::unique_ptr<Stream> bytes) {
  auto source =
      std::make_unique<SequenceSource>(std::move(file), std::move(meter), std::move(bytes));
  TRY(source->start());
  return source;
}

OpenedSource open_sequence_folder(ArchiveFile& folder) {
  const auto is_doubtful = [&](const std::string& name) {
    return folder.options.refuses_mixed_parts && name.starts_with("part-");
  };
  std::vector<std::string> parts;
  std::vector<std::string> others;
  uint64_t bytes = 0;
  TRY(folder.folder->each_name([&](const std::string& name) {
    if (name.starts_with('.') || name.starts_with('_')) return true;
    const auto size = size_of_part(*folder.folder, name);
    (size ? parts : others).push_back(name);
    bytes += size.value_or(0);
    return size || (is_doubtful(name) && parts.empty() && others.size() < 3);
  }));
  if (!parts.empty() && !others.empty() && std::ranges::all_of(others, is_doubtful)) {
    return fail(kDamaged,
                "'{}' is no SequenceFile, unlike other parts; to take them all as plain files, add "
                "--as-directory",
                printable(others.front()));
  }
  if (parts.empty() || !others.empty()) return nullptr;
  std::ranges::sort(parts);
  auto meter = std::make_unique<Meter>(folder.options, bytes);
  return std::make_unique<SequenceSource>(std::move(folder), std::move(meter), std::move(parts));
}

}  // namespace packfs
