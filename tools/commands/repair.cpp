#include "packer/integrity/repair.h"

#include "packer/interchange/archive.h"
#include "packer/interchange/directory_source.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/open.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

const Parameter kFrom{
    Parameter::Kind::kOption, "--from",
    "take lost bytes from a copy of the store, or a directory or archive of the originals", "OTHER",
    true};

struct OpenDonor {
  std::unique_ptr<Volume> store;
  std::unique_ptr<Source> files;

  Donor get() const { return {store.get(), files.get()}; }
};

Result<OpenDonor> open_donor(const Arguments& arguments) {
  OpenDonor donor;
  if (!arguments.has(kFrom.name)) return donor;
  const std::string other = TRY(store_of(arguments.get(kFrom.name)));
  if (other == TRY(store_of(arguments.get(kTarget.name))))
    return fail(kWrongUsage, "--from names the damaged store itself");
  if (is_url(other) ||
      (system_disk().list(other) && StoreDirectory(system_disk(), other).is_store())) {
    donor.store = TRY(open_reader(other, {.committed_only = true}));
    return donor;
  }
  donor.files = TRY(open_archive(other, {}));
  if (!donor.files) donor.files = TRY(DirectorySource::open(other, {}));
  return donor;
}

Result<int> finish(Session& session, const OpenDonor& donor, RepairReport done) {
  const Status repaired =
      repair(*TRY(session.writable()), progress_on(session.console), done, donor.get());
  // What was done and lost so far must be told even if the rest failed.
  if (!repaired) done.losses.push_back({"", "repair stopped: " + repaired.error().message});
  std::string text;
  for (const std::string& action : done.actions) text += action + "\n";
  text += damage_as_text("not saved", done.losses);
  return report(
      session, Json().texts("actions", done.actions).objects("losses", damage_as_json(done.losses)),
      text.empty() ? "nothing to repair\n" : text, done.losses.empty() ? 0 : 1);
}

Result<int> repair_in_daemon(Session& session) {
  return finish(session, TRY(open_donor(session.arguments)), {});
}

Result<int> repair_alone(const Arguments& arguments, Console& console) {
  const OpenDonor donor = TRY(open_donor(arguments));
  RepairReport done;
  const auto volume =
      TRY(open_repairing(TRY(store_of(arguments.get(kTarget.name))), {.holder = "packfs repair"},
                         progress_on(console), done, donor.get()));
  Session session{*volume, console, arguments};
  return close_after(*volume, finish(session, donor, std::move(done)), console);
}

}  // namespace

Command repair_command() {
  return {.name = "repair",
          .summary = "Mend a damaged store, destroying nothing, and say what could not be saved",
          .example = "packfs repair ./store --from s3://backups/landing",
          .parameters = {kTarget, kFrom, kJson},
          .on_store = repair_in_daemon,
          .alone = repair_alone};
}

}  // namespace packfs
