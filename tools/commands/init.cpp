#include "packer/replication/open.h"
#include "tools/client/nesting.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/keys.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<Overrides> settings_from(const Arguments& arguments) {
  Overrides settings;
  for (const std::string& list : arguments.all("-o")) {
    for (const std::string_view item : split(list, ',')) {
      const size_t equals = item.find('=');
      if (equals == std::string_view::npos)
        return fail(kWrongUsage, "write '{}' as SETTING=VALUE", printable(item));
      settings.emplace_back(trim(item.substr(0, equals)), item.substr(equals + 1));
    }
  }
  TRY(as_usage(with_overrides({}, settings)));
  return settings;
}

Result<int> run_init(const Arguments& arguments, Console& console) {
  const std::string store = TRY(store_of(arguments.get("STORE")));
  const Overrides settings = TRY(settings_from(arguments));
  TRY(check_not_nested(store));
  if (const auto earlier = open_without_key(store); !earlier.failed_with(ENOENT))
    return earlier ? fail(EEXIST, "{} is a store already", printable(store))
                   : fail(earlier.error());
  const auto key =
      TRY(TRY(KeyUsers::named_by(arguments, /*takes_given_passphrase=*/true)).make_key());
  if (!key && arguments.has(kIdentity.name))
    return fail(kWrongUsage, "name who may open it, as in --recipient $(age-keygen -y FILE)");

  const auto volume = TRY(open_writer(
      store, {.create = true, .new_key = key ? &*key : nullptr, .holder = "packfs init"}));
  const auto finish = [&]() -> Result<int> {
    if (volume->safeguards().key() != (key ? key->key : nullptr))
      return fail(EEXIST, "another command has just made {}", printable(store));
    for (const auto& [name, value] : settings) TRY(volume->configure(name, value));
    return 0;
  };
  TRY(close_after(*volume, finish(), console));
  return report(
      console, arguments, Json().text("store", store).flag("encrypted", key.has_value()),
      fmt::format("made {}, which is {}encrypted\n", printable(store), key ? "" : "not "));
}

}  // namespace

Command init_command() {
  using enum Parameter::Kind;
  return {
      .name = "init",
      .summary = "Make a store, which is encrypted if it is given a recipient or a passphrase",
      .example = "packfs init ./store --recipient \"$(age-keygen -y mine.key)\"",
      .parameters = {{kRequired, "STORE", "a new or empty directory, or a URL"},
                     {kOption, "-o", "SETTING=VALUE, or several with commas between", "SETTINGS"},
                     kRecipient,
                     kAskPassphrase,
                     kJson},
      .alone = run_init};
}

}  // namespace packfs
