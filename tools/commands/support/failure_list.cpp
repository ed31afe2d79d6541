#include "tools/commands/support/failure_list.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>

namespace packfs {
namespace {

constexpr size_t kMostRemembered = 1'000'000;

// Until it is complete, so that a retry can go on reading the list before it.
std::string unfinished(const std::string& path) { return path + ".new"; }

std::string shown_path(const std::string& path) { return path.empty() ? "." : printable(path); }

std::string unescape(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto coded = text.starts_with("\\x") && text.size() >= 4
                           ? parse_number(text.substr(2, 2), 16)
                           : fail(EINVAL);
    bytes += coded ? static_cast<char>(*coded) : text[0];
    text.remove_prefix(coded ? 4 : text.starts_with("\\\\") ? 2 : 1);
  }
  return bytes;
}

}  // namespace

FailureList::FailureList(const Session& session)
    : console_(session.console),
      named_(session.arguments.has("--failures")),
      can_retry_(!session.arguments.has("--delete")),
      encrypted_(session.volume.safeguards().is_encrypted()),
      path_(named_ ? session.arguments.get("--failures")
                   : session.volume.directory().path() + "/" + StoreDirectory::kFailures) {}

Status FailureList::add(const std::string& path, const std::string& cause) {
  if (!is_new(path)) return {};
  console_.complain(fmt::format("{}: {}", shown_path(path), cause));
  return list(path, cause);
}

Status FailureList::add_quietly(const std::string& path, const std::string& cause) {
  return is_new(path) ? list(path, cause) : Status();
}

bool FailureList::is_new(const std::string& path) {
  if (told_.contains(checksum(path))) return false;
  if (told_.size() < kMostRemembered) told_.insert(checksum(path));
  return true;
}

Status FailureList::list(const std::string& path, const std::string& cause) {
  if (count_++ == 0 && (named_ || !encrypted_)) {
    file_ = Descriptor(open(unfinished(path_).c_str(),
                            O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (file_) flock(file_.get(), LOCK_EX | LOCK_NB);  // so that an erasure leaves it
    // A store on read-only media can be verified all the same.
    if (!file_ && named_) return fail_errno("write", path_);
  }
  return append(fmt::format("{}\t{}\n", shown_path(path), cause));
}

Status FailureList::append(std::string_view lines) const {
  if (file_ && write(file_.get(), lines.data(), lines.size()) != std::ssize(lines)) {
    return fail_errno("write", path_);
  }
  return {};
}

Result<int> FailureList::finish(bool complete, Json& json, std::string& text) {
  json.number("failed", count_);
  if (count_ == 0) {
    if (named_ && complete) std::ignore = truncate(path_.c_str(), 0);
    return 0;
  }
  text += fmt::format("{} failed", count_);
  if (file_) {
    if (!complete) TRY(append(system_disk().read_file(path_).value_or("")));
    if (std::rename(unfinished(path_).c_str(), path_.c_str()) != 0)
      return fail_errno("write", path_);
    json.text("failures", path_);
    text += (can_retry_ ? "; to try those again, add --retry " : "; they are listed in ") +
            printable(path_);
  }
  if (!file_ && encrypted_) text += "; to have them listed, add --failures FILE";
  text += "\n";
  return 1;
}

Result<std::shared_ptr<const PathSet>> read_failure_list(const std::string& file) {
  const std::string text = TRY(system_disk().read_file(file));
  if (text.find('\0') != std::string::npos) {
    return fail(EINVAL, "{} is no list of failures; save it as UTF-8, with a path on each line",
                file);
  }
  const auto paths = std::make_shared<PathSet>();
  for (const std::string_view line : lines_of(text)) {
    const std::string typed = unescape(line.substr(0, line.find('\t')));
    if (const auto path = path_in_tree(typed); path && !typed.empty()) paths->insert(*path);
  }
  return paths;
}

}  // namespace packfs
