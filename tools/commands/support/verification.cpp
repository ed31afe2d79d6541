#include "tools/commands/support/verification.h"

#include <functional>

#include "packer/transfer/read_forecast.h"
#include "packer/transfer/verify.h"

namespace packfs {
namespace {

// Lists every difference, but does not bury the user in files that the store lacks.
class DifferenceTeller {
 public:
  DifferenceTeller(FailureList& failures, const VerifyReport& report)
      : failures_(failures), report_(report) {}

  Status operator()(const std::string& path, const std::string& cause) {
    const bool missing = cause == kNotInStore;
    const bool quiet =
        (nothing_in_common() && (missing || path.empty())) || (missing && named_ == kMostNamed);
    if (missing) ++(quiet ? unnamed_ : named_);
    return quiet ? failures_.add_quietly(path, cause) : failures_.add(path, cause);
  }

  void sum_up(Console& console, const std::string& into) const {
    if (nothing_in_common()) {
      console.complain(fmt::format(
          "none of the {} files of SOURCE is in '/{}' of the store; check that SOURCE, TARGET and "
          "--into are those of the import",
          report_.missing, printable(into)));
    } else if (unnamed_ > 0) {
      console.complain(
          fmt::format("{} more are not in '/{}' of the store", unnamed_, printable(into)));
    }
  }

 private:
  static constexpr uint64_t kMostNamed = 20;

  bool nothing_in_common() const { return report_.found == 0 && report_.missing > 1; }

  FailureList& failures_;
  const VerifyReport& report_;
  uint64_t named_ = 0;
  uint64_t unnamed_ = 0;
};

}  // namespace

Result<OpenSource> open_source_to_verify(const Session& session) {
  return open_source(session, read_by_verify(session.volume, TRY(session.path("--into"))));
}

Status verify_source(Session& session, const OpenSource& opened, FailureList& failures, Json& json,
                     std::string& text) {
  const bool removes = session.arguments.has(kRemoveSource.name);
  const bool dry_run = session.arguments.has(kDryRun.name);
  VerifyReport done;
  const std::string into = TRY(session.path("--into"));
  DifferenceTeller teller(failures, done);
  Status verified = verify_tree(session.volume, *opened.source,
                                {into, removes ? opened.directory : nullptr, dry_run},
                                progress_on(session.console), std::ref(teller), done);
  teller.sum_up(session.console, into);
  json.number("verified", done.verified)
      .number("verified_bytes", done.bytes)
      .number("removed", done.removed);
  text += fmt::format("verified {} files ({})", done.verified, format_size(done.bytes));
  if (removes)
    text +=
        fmt::format("; {} {} from the source", dry_run ? "would remove" : "removed", done.removed);
  text += "\n";
  return verified;
}

}  // namespace packfs
