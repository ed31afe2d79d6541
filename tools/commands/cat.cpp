#include "base/text.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/browsing.h"

namespace packfs {
namespace {

Result<int> run_cat(const Arguments& arguments, Console& console) {
  const Browsed browsed = TRY(browse(arguments));
  const Inode file = TRY(browsed.tree.find(browsed.path, true)).inode;
  const std::string name = printable(arguments.get("PATH"));
  if (file.is_directory()) return fail(EISDIR, "'{}' is a directory; see 'packfs ls'", name);
  if (!file.is_file()) return fail(EINVAL, "'{}' is a special file, which has no bytes", name);
  const Status copied = browsed.tree.copy(
      file, 0, file.size, [&](std::string_view bytes) { return console.print(bytes); });
  if (copied.failed_with(kDamaged)) {
    return fail(kDamaged, "cannot read '{}': {}; run 'packfs check'", name, copied.error().message);
  }
  TRY(copied);
  return 0;
}

}  // namespace

Command cat_command() {
  return {.name = "cat",
          .summary = "Print a file of the store, without mounting it",
          .example = "packfs cat ./store reports/june.csv --as-of yesterday",
          .parameters = {kTarget, {Parameter::Kind::kRequired, "PATH", "the file"}, kAsOf},
          .alone = run_cat};
}

}  // namespace packfs
