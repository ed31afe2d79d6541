#include "packer/transfer/copy.h"

#include "fusefs/mounts/mountpoint.h"
#include "packer/transfer/keyless_copy.h"
#include "tools/client/control_client.h"
#include "tools/client/nesting.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/keys.h"
#include "tools/commands/support/report.h"
#include "tools/daemon/control.h"

namespace packfs {
namespace {

// Has what is only in the log committed. Returns an exit status.
Result<int> commit_log(const std::string& store, Console& console) {
  if (const auto status = TRY(run_in_daemon(store, encode(Arguments{"flush"}), console)))
    return *status;
  if (TRY(open_reader(store))->live().unsealed().bytes > 0) {
    TRY(TRY(open_writer(store, {.holder = "packfs copy"}))->close());
  }
  return 0;
}

// Nobody is asked for a passphrase that is not needed.
bool lacks_key(const GuardedStore& store) {
  Keyring& keyring = process_keyring();
  const auto ask = std::exchange(keyring.sources().ask_passphrase, nullptr);
  const bool lacks = store.unlock(keyring).failed_with(ENOKEY);
  keyring.sources().ask_passphrase = ask;
  return lacks;
}

// Not in the daemon: it takes the caller's rights and credentials to reach STORE.
Result<int> run_copy(const Arguments& arguments, Console& console) {
  const std::string source = TRY(store_of(arguments.get(kTarget.name)));
  const std::string destination = TRY(store_of(arguments.get("STORE")));
  bool inside = is_within(destination, source) || is_within(source, destination);
  for (const Mounted& mount : all_mounts()) {
    inside = inside || (mount.store == source && is_within(destination, mount.mountpoint));
  }
  if (inside) return fail(EINVAL, "{} overlaps the store that is to be copied", destination);
  TRY(check_not_nested(destination));
  const GuardedStore locked = TRY(open_without_key(source));
  const KeyUsers users = TRY(KeyUsers::named_by(arguments, !locked.safeguards->is_encrypted()));
  const bool keyless = users.empty() && lacks_key(locked);
  if (const int status = keyless ? 0 : TRY(commit_log(source, console)); status != 0) return status;

  const auto new_key = TRY(users.make_key());
  const CopyReport done = TRY((keyless ? copy_without_key : copy_store)(
      source, destination, arguments.has("--verify"), {.new_key = new_key ? &*new_key : nullptr},
      progress_on(console)));
  if (done.kept > 0) {
    console.complain(
        fmt::format("{} objects that the source no longer has stay in the copy, with what was "
                    "deleted or erased in them; a copy with the key removes them",
                    done.kept));
  }
  return report(console, arguments,
                Json()
                    .number("commit", done.commit)
                    .number("containers", done.containers)
                    .number("bytes", done.bytes)
                    .number("removed_containers", done.removed),
                fmt::format("{} is at commit {}: {} containers ({}) copied, {} removed\n",
                            printable(destination), done.commit, done.containers,
                            format_size(done.bytes), done.removed));
}

}  // namespace

Command copy_command() {
  return {
      .name = "copy",
      .summary = "Back a store up to another, with its history; run again, it sends what is new",
      .example = "packfs copy ./landing s3://backups/landing",
      .parameters = {kTarget,
                     {Parameter::Kind::kRequired, "STORE",
                      "a new directory or URL, or an earlier copy"},
                     {Parameter::Kind::kFlag, "--verify",
                      "read all of the earlier copy too, and replace what has rotted"},
                     kRecipient,
                     kNewPassphraseFile,
                     kAskPassphrase,
                     kJson},
      .alone = run_copy};
}

}  // namespace packfs
