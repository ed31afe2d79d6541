// Targets for the formats of other programs.

#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "packer/interchange/archive.h"
#include "packer/interchange/output.h"
#include "packer/interchange/text_table.h"
#include "tests/fuzz/targets.h"

namespace packfs::fuzz {
namespace {

const ArchiveOptions kOptions{.max_expansion = 1};

void check_path(std::string_view path) {
  require(!path.starts_with('/') && path.find('\0') == std::string_view::npos, "a relative path");
  for (const std::string_view name : split(path, '/')) {
    require(name != "." && name != "..", "a path that stays inside");
  }
}

void read_all(const Result<std::unique_ptr<Source>>& source) {
  if (!source || !*source) return;
  while (const auto item = (*source)->next().value_or(std::nullopt)) {
    if (!item->problem.empty()) continue;
    check_path(item->path);
    if (item->link_to) check_path(*item->link_to);
    // Some are passed over, as an import does with what it has already.
    if (!S_ISREG(item->mode) || item->link_to || item->path.size() % 4 == 0) continue;
    uint64_t end = 0;
    while (const auto piece = (*source)->read()) {
      require(piece->offset >= end && piece->bytes.size() <= 4 * kMiB, "pieces in order");
      end = piece->offset + piece->bytes.size();
      if (!piece->bytes.empty()) continue;
      require(item->size == 0 || item->size == end, "a file as long as it said");
      break;
    }
  }
}

struct ScratchFolder {
  ScratchFolder() { require(::mkdtemp(path.data()) != nullptr, "a scratch folder"); }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "packfs-fuzz-XXXXXX";
};

}  // namespace

void archive(Input& input) {
  const Descriptor file(::memfd_create("archive", MFD_CLOEXEC));
  require(write_all(file.get(), input.ConsumeRemainingBytesAsString(), "").has_value(), "a file");
  ::lseek(file.get(), 0, SEEK_SET);
  read_all(open_archive(file.get(), "archive", kOptions));
}

void har(Input& input) {
  static const ScratchFolder folder;
  const int version = input.ConsumeIntegralInRange(1, 3);
  const std::string ranges = input.ConsumeBool() ? input.ConsumeRandomLengthString(64) : "";
  std::ofstream(folder.path + "/_masterindex") << version << " \n" << ranges;
  std::ofstream(folder.path + "/_index") << input.ConsumeRemainingBytesAsString();
  std::ofstream(folder.path + "/part-0") << std::string(500, 'x');
  read_all(open_archive(folder.path, kOptions));
}

void table(Input& input) {
  const auto text = decode_text(input.ConsumeRemainingBytesAsString());
  if (!text) return;
  if (const auto json = parse_json_lines(*text)) {
    const auto twice = parse_json_lines(json->rows + json->rows);
    require(twice && twice->rows == json->rows + json->rows, "lines that can be joined");
  }
  if (const auto csv = parse_csv(*text)) {
    require(csv->rows.empty() || (csv->rows.ends_with('\n') && csv->header.ends_with('\n')),
            "whole rows under a header");
  }
}

}  // namespace packfs::fuzz
