#include "tools/library/open_store.h"

#include "fusefs/mounts/mountpoint.h"
#include "packer/history/feed.h"
#include "packer/history/when.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/open.h"
#include "tools/cli/arguments.h"
#include "tools/client/control_client.h"
#include "tools/client/nesting.h"
#include "tools/client/secrets.h"
#include "tools/client/target.h"

namespace packfs {
namespace {

// A position is that of the feed. This ends one whose state has a log that nobody has committed.
constexpr std::string_view kLogMark = " +";

// A store's id, and more.
bool is_position(std::string_view text) {
  return text.size() > 16 && text[16] == ' ' && parse_number(text.substr(0, 16), 16);
}

}  // namespace

Result<CommitNumber> commit_named(const Volume& volume, std::string_view text, bool as_start) {
  text = trim(text);
  if (!is_position(text)) return resolve_when(*volume.state(), text, volume.now(), as_start);
  // The slash is of a cursor file.
  return parse_feed_position(*volume.state(), text.substr(0, text.find_first_of("/+")));
}

Status OpenStore::open(const std::string& target, const Options& options) {
  if (options.writes && options.as_of) return fail(EINVAL, "a past state cannot be written to");
  if (const auto mount = find_mount(canonical_path(target).value_or(""));
      options.writes && mount && mount->read_only)
    return fail(EROFS, "{} is mounted read-only", printable(target));
  // A URL may come to be mounted, or cease to be.
  target_ = is_url(target) ? target : TRY(store_of(target));
  writes_ = options.writes;
  TRY(load_keys(options));
  if (writes_) TRY(prepare_for_writing(options.identity || options.passphrase));
  shown_ = TRY(open_state(options.as_of));
  return {};
}

Status OpenStore::load_keys(const Options& options) {
  age::Secrets given;
  if (options.identity) given = TRY(secrets_in(*options.identity, "the identity"));
  given.passphrase = options.passphrase;
  keys_.sources() = {given.empty() ? secrets_of_environment() : given, key_from_daemon};
  return {};
}

Status OpenStore::prepare_for_writing(bool has_key) {
  const auto locked = open_without_key(TRY(store_of(target_)));
  if (locked && has_key && !locked->safeguards->is_encrypted()) return nothing_to_unlock(target_);
  if (!locked.failed_with(ENOENT)) return {};
  if (keys_.was_given_any()) return no_store_to_unlock(target_);
  TRY(check_not_nested(target_));
  return edit_store(target_, {}, keys_, /*create=*/true);
}

// Another process can open only a commit again, or a log that nobody adds to. So a daemon is asked
// to commit what it has, and whatever it will not commit is left out.
Result<std::unique_ptr<Volume>> OpenStore::open_newest() {
  const std::string store = TRY(store_of(target_));
  auto volume = TRY(open_reader(store, {.keys = &keys_}));
  if (volume->live().unsealed().bytes == 0) return volume;
  Transcript unused;
  const auto answer = run_in_daemon(store, encode(Arguments{"flush"}), unused);
  if (!answer || !*answer) return volume;
  return open_reader(store, {.keys = &keys_, .committed_only = true});
}

Result<std::shared_ptr<const ShownState>> OpenStore::open_state(
    const std::optional<std::string>& as_of) {
  const bool is_past =
      as_of && !(is_position(*as_of) && as_of->find(kLogMark) != std::string::npos);
  auto volume =
      TRY(is_past ? open_reader(TRY(store_of(target_)), {.keys = &keys_, .committed_only = true})
                  : open_newest());
  const CommitNumber commit =
      is_past ? TRY(commit_named(*volume, *as_of, /*as_start=*/false)) : volume->state()->commit();
  std::string position = TRY(feed_position(*volume->state(), commit));
  const uint64_t log_bytes = volume->live().unsealed().bytes;
  if (log_bytes > 0) position += fmt::format("{}{}", kLogMark, log_bytes);
  if (as_of && !is_past && *as_of != position)
    return fail(ESTALE, "{} has been recovered since it was opened; open it again",
                printable(target_));

  FixedTree tree(*volume,
                 log_bytes > 0 ? volume->reader().view() : TRY(volume->reader().view_at(commit)));
  return std::make_shared<const ShownState>(
      ShownState{std::move(volume), std::move(tree), commit, std::move(position)});
}

Result<std::shared_ptr<const ShownState>> OpenStore::shown() {
  const std::lock_guard lock(mutex_);
  if (!shown_) shown_ = TRY(open_state({}));
  return shown_;
}

Status OpenStore::edit(const TreeEdit& edit) {
  if (!writes_) return fail(EROFS, "{} is open for reading only", printable(target_));
  if (edit.files.empty() && edit.removed.empty()) return {};
  Status edited = edit_store(target_, edit, keys_);
  const std::lock_guard lock(mutex_);
  shown_.reset();
  return edited;
}

}  // namespace packfs
