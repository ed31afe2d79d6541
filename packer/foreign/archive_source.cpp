#include "packer/foreign/archive_source.h"

#include <grp.h>
#include <pwd.h>

#include "base/text.h"
#include "index/tree.h"

namespace packfs {

Result<std::optional<Item>> ArchiveSource::next() {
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

std::optional<uint32_t> Accounts::find(const std::string& name, bool is_group) {
  constexpr size_t kRemembered = 4096;
  if (name.size() > kMaxNameBytes) return std::nullopt;
  if (known_.size() == kRemembered) known_.clear();
  const auto [known, is_new] = known_.try_emplace({name, is_group});
  if (!is_new) return known->second;

  std::string buffer(256 * kKiB, '\0');
  if (is_group) {
    struct group entry {
    }, *found = nullptr;
    ::getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
    if (found != nullptr) known->second = entry.gr_gid;
  } else {
    passwd entry{}, *found = nullptr;
    ::getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
    if (found != nullptr) known->second = entry.pw_uid;
  }
  // Tools write the number of an account that has no name.
  if (const auto number = parse_number(name); !known->second && number && *number < UINT32_MAX) {
    known->second = static_cast<uint32_t>(*number);
  }
  return known->second;
}

}  // namespace packfs
