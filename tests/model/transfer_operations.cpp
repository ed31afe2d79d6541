#include "tests/model/transfer_operations.h"

#include "packer/replication/open.h"
#include "packer/transfer/copy.h"
#include "tests/support/files_source.h"

namespace packfs::model {

void import_file(Model& model, Dice& dice) {
  const std::string path =
      join_path(dice.among(model.tree().directories()).first, dice.one_in(2) ? "a" : "imported");
  Paths expected = paths_of(model.tree());
  if (expected.contains(path) && S_ISDIR(expected[path].mode)) return;
  const std::string bytes =
      noise(1 + dice.below(dice.one_in(2) ? 500 : 40'000), dice.below(UINT64_MAX));
  expected[path] = {.mode = S_IFREG | 0644, .bytes = bytes};
  model.commit_changes(expected, [&]() -> Status {
    TRY(import_files(model.volume(), {{path, bytes}}));
    return {};
  });
}

// The copy is on the store's own disk, so crashes hit it too.
void back_up(Model& model, Dice& /*dice*/) {
  const VolumeOptions options{.disk = model.store.disk.get()};
  const auto compare = [&] {
    const auto copy = must(open_reader("/backup", options));
    const CommitNumber commit = copy->state()->commit();
    const Reference found = observe(*copy, [&] { return copy->reader().view(); });
    require_none(difference(model.commits().at(commit), found.without_orphans()));
    return commit;
  };
  if (StoreDirectory(*options.disk, "/backup").is_store()) compare();
  must(copy_store(TestStore::kPath, "/backup", false, {.disk = options.disk}, no_progress));
  if (compare() != model.store.state()->commit()) require_none("the copy is behind");
}

}  // namespace packfs::model
