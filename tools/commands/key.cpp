#include <algorithm>

#include "packer/replication/open.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/keys.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

// Tells a daemon whom to add, as it can read neither the user's files nor their terminal.
constexpr std::string_view kUsersArgument = "users of the key";

std::string_view kind_of(const std::string& key_file) {
  const auto header = age::Header::parse(key_file);
  return !header ? "damaged" : header->wants_passphrase() ? "passphrase" : "recipient";
}

Result<int> list_keys(const Arguments& arguments, Console& console) {
  const GuardedStore store = TRY(open_without_key(TRY(store_of(arguments.get(kTarget.name)))));
  const auto& places = store.safeguards->places();
  const bool encrypted = store.safeguards->is_encrypted();
  std::vector<Json> keys;
  std::string text = encrypted ? "" : "the store is not encrypted\n";
  ParityStore& stored = *(store.backend->has_log() ? places.front() : places.back()).parity;
  for (const auto& [name, bytes] : encrypted ? TRY(read_key_files(stored)) : KeyFiles()) {
    keys.emplace_back().text("name", name).text("kind", kind_of(bytes));
    text += fmt::format("{:<12}{}\n", kind_of(bytes), printable(name));
  }
  return report(console, arguments, Json().flag("encrypted", encrypted).objects("keys", keys),
                text);
}

Result<KeyFiles> files_to_add(const Arguments& arguments, const StoreKey& key,
                              const KeyFiles& present) {
  const KeyFiles made = TRY(TRY(decode<KeyUsers>(arguments.get(kUsersArgument))).files_for(key));
  KeyFiles named;
  for (const auto& [usual, bytes] : made) {
    std::string name = arguments.has("NAME") ? arguments.get("NAME") : usual;
    for (int number = 2; !arguments.has("NAME") && usual == "passphrase" && present.contains(name);
         ++number)
      name = fmt::format("{}-{}", usual, number);
    if (present.contains(name)) return fail(EEXIST, "there is a key '{}' already", name);
    named[name] = bytes;
  }
  return named;
}

Result<KeyFiles> files_to_remove(const Arguments& arguments, KeyFiles present) {
  std::vector<std::string> names = arguments.all(kRecipient.name);
  if (arguments.has("NAME")) names.push_back(arguments.get("NAME"));
  KeyFiles doomed;
  for (const std::string& name : names) {
    if (!present.contains(name))
      return fail(ENOENT, "there is no key '{}'; 'packfs key list' names them", printable(name));
    doomed.insert(present.extract(name));
  }
  if (std::ranges::all_of(present,
                          [](const auto& file) { return kind_of(file.second) == "damaged"; }))
    return fail(EPERM,
                "that would leave no key, and nobody could open the store; add another first");
  return doomed;
}

Result<int> change_keys(Session& session, const StoreKey& key, bool adds) {
  WritableVolume& volume = *TRY(session.writable());
  const Progress progress = progress_on(session.console);
  const auto lock = TRY(volume.maintainer().take(progress));
  ParityStore& stored = *volume.safeguards().places().front().parity;
  const KeyFiles present = TRY(read_key_files(stored));
  std::vector<std::string> names;
  std::string text;
  for (const auto& [name, bytes] : TRY(adds ? files_to_add(session.arguments, key, present)
                                            : files_to_remove(session.arguments, present))) {
    TRY(adds ? put_object(stored, key_object(name), bytes) : stored.remove(key_object(name)));
    names.push_back(name);
    text += fmt::format("{} {}\n", adds ? "added" : "removed", printable(name));
  }
  TRY(volume.replication().flush(progress));
  if (!adds) {
    // Parity from the time when the setting was on would be a copy of it.
    for (const Safeguards::Guarded& place : volume.safeguards().places())
      TRY(place.parity->take_stock());
    text +=
        "its holder may have kept the store's own key; only 'packfs copy --recipient' makes a new "
        "one\n";
  }
  return report(session, Json().texts(adds ? "added" : "removed", names), text);
}

Result<int> run_key(Session& session) {
  const StoreKey::Pointer& key = session.volume.safeguards().key();
  if (!key)
    return fail(EINVAL,
                "the store is not encrypted; 'packfs copy --recipient' makes a copy that is");
  const std::string action = session.arguments.get("ACTION");
  if (action != "export") return change_keys(session, *key, action == "add");
  const std::string identity = key->identity().text();
  return report(session, Json().text("identity", identity), identity + "\n");
}

bool is_key_name(std::string_view name) {
  return !name.empty() && name.size() <= 100 && std::isalnum(static_cast<uint8_t>(name[0])) != 0 &&
         std::ranges::all_of(name, [](uint8_t letter) {
           return std::isalnum(letter) != 0 ||
                  std::string_view("._@-").find(static_cast<char>(letter)) !=
                      std::string_view::npos;
         });
}

Result<int> prepare_key_command(const Arguments& typed, Console& console, const Runner& run) {
  const std::string action = typed.get("ACTION");
  const bool names_any = typed.has("NAME") || typed.has(kRecipient.name);
  if (age::has_secret(typed.get("NAME")))
    return fail(kWrongUsage, "that is a secret identity, and no name");
  if (action == "list" && !names_any) return list_keys(typed, console);
  if (action == "export" && !names_any) return run(typed, console);
  if (action != "add" && (action != "remove" || !names_any)) {
    return fail(kWrongUsage,
                "use 'key add TARGET [NAME] --recipient age1...', 'key list TARGET', 'key remove "
                "TARGET NAME' or 'key export TARGET'");
  }
  const KeyUsers users =
      TRY(KeyUsers::named_by(typed, /*takes_given_passphrase=*/!typed.has(kRecipient.name)));
  if (action == "remove") return run(typed, console);
  if (users.empty())
    return fail(kWrongUsage,
                "say whom to add, with --recipient, --new-passphrase-file or --ask-passphrase");
  if (typed.has("NAME") &&
      (!is_key_name(typed.get("NAME")) || users.recipients.size() + (users.passphrase ? 1 : 0) > 1))
    return fail(kWrongUsage,
                "NAME is for one key, and has up to 100 letters, digits and any of . _ @ -");
  Arguments arguments = typed;
  arguments.given.push_back({std::string(kUsersArgument), encode(users)});
  return run(arguments, console);
}

}  // namespace

Command key_command() {
  using enum Parameter::Kind;
  return {.name = "key",
          .summary = "Add, list or remove who can open an encrypted store, or export its own key",
          .example = "packfs key add ./landing backup --recipient \"$(age-keygen -y backup.key)\"",
          .parameters = {{kRequired, "ACTION", "add, list, remove or export"},
                         kTarget,
                         {kOptional, "NAME", "the key's name; by default its recipient"},
                         kRecipient,
                         kNewPassphraseFile,
                         kAskPassphrase,
                         kJson},
          .on_store = run_key,
          .access =
              [](const Arguments& given) {
                return given.get("ACTION") == "export" ? Access::kReadCommitted : Access::kWrite;
              },
          .around = prepare_key_command};
}

}  // namespace packfs
