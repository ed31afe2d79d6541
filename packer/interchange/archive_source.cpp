#include "packer/interchange/archive_source.h"

#include "base/coding.h"
#include "base/text.h"
#include "packer/interchange/codecs.h"

namespace packfs {

Result<std::optional<Item>> ArchiveSource::next() {
  if (!reports_.empty()) {
    Item report = std::move(reports_.front());
    reports_.pop_front();
    return report;
  }
  const Status allowed = meter_->count_given(Meter::kItemBytes);
  auto item = allowed ? next_item() : fail(allowed.error());
  if (!item) item.error().message.insert(0, fmt::format("cannot read {}: ", file_.name));
  return item;
}

Result<Piece> ArchiveSource::read() {
  auto piece = next_piece();
  if (!piece) piece.error().message.insert(0, fmt::format("cannot read {}: ", file_.name));
  return piece;
}

Item ArchiveSource::item_named(std::string_view name, uint32_t type) const {
  auto path = relative_path(name);
  if (!path) return problem_item(name, path.error().message);
  if (path->empty() && type != S_IFDIR) return problem_item(name, "it has no name");
  const Time time{file_.status.st_mtim.tv_sec, static_cast<uint32_t>(file_.status.st_mtim.tv_nsec)};
  static const uint32_t uid = ::geteuid();
  static const uint32_t gid = ::getegid();
  return {.path = std::move(*path),
          .mode = type | (type == S_IFDIR ? 0755 : 0644),
          .uid = uid,
          .gid = gid,
          .atime = time,
          .mtime = time};
}

Result<std::string> ArchiveSource::converted_name(const std::string& name) const {
  const std::string& charset = file_.options.names_from;
  if (charset.empty()) return name;
  auto converted = to_utf8(name, charset.c_str());
  if (!converted) return fail(EILSEQ, "'{}' is not valid {}", printable(name), printable(charset));
  return converted;
}

void ArchiveSource::report_later(const Item& item, std::string problem) {
  reports_.push_back(problem_item(item.path, std::move(problem)));
}

void ArchiveSource::expect_once(const Item& item) {
  const auto [earlier, is_new] = is_folder_.try_emplace(checksum(item.path), S_ISDIR(item.mode));
  if (is_new || (earlier->second && S_ISDIR(item.mode))) return;
  earlier->second = S_ISDIR(item.mode);
  report_later(item, "two members of the archive have this name, and only one can be kept");
}

Failure unknown_format() {
  return fail(ENOTSUP, "it is not a tar, a zip, a 7z or a SequenceFile, or its start is damaged");
}

Item problem_item(std::string_view name, std::string problem) {
  return {.path = std::string(name), .problem = std::move(problem)};
}

Result<std::string> relative_path(std::string_view name) {
  if (name.find('\0') != std::string_view::npos) return fail(EINVAL, "its name holds a NUL byte");
  std::string path;
  for (const std::string_view part : split(name, '/')) {
    if (part == "..") return fail(EINVAL, "its name has '..', which could lead outside");
    if (part != ".") path.append(path.empty() ? "" : "/").append(part);
  }
  return path;
}

std::optional<std::string> unescape(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      bytes += text[at];
      continue;
    }
    const auto byte = parse_number(text.substr(at + 1, 2), 16);
    if (!byte || at + 2 >= text.size()) return std::nullopt;
    bytes += static_cast<char>(*byte);
    at += 2;
  }
  return bytes;
}

}  // namespace packfs
