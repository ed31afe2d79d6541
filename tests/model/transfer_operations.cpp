#include "tests/model/transfer_operations.h"

#include "packer/replication/open.h"
#include "packer/transfer/copy.h"
#include "tests/support/jobs.h"

namespace packfs::model {

void import_file(Model& model, Dice& dice) {
  const std::string directory = dice.among(model.tree().directories()).first;
  Paths expected = paths_of(model.tree());
  std::map<std::string, std::string> files;
  // No more than one container holds, so that it is one commit.
  const bool many = dice.one_in(2);
  for (uint64_t left = many ? 8 : 1; left > 0; --left) {
    const std::string path =
        join_path(directory, dice.one_in(4) ? "a" : fmt::format("f{}", dice.below(40)));
    if (expected.contains(path) && S_ISDIR(expected[path].mode)) return;
    files[path] = some_bytes(dice, 1 + dice.below(!many && dice.one_in(2) ? 40'000 : 500));
    expected[path] = {.mode = S_IFREG | 0644, .bytes = files[path]};
  }
  std::vector<Files> shares(model.volume().settings().format < 2 ? 0 : dice.below(3));
  for (const auto& file : files) {
    if (!shares.empty()) shares[dice.below(shares.size())].insert(file);
  }
  model.commit_changes(expected, [&]() -> Status {
    TRY(shares.empty() ? import_files(model.volume(), files) : run_job(model.store, shares));
    return {};
  });
}

// The copy is on the store's own disk, so crashes hit it too.
void back_up(Model& model, Dice& /*dice*/) {
  const VolumeOptions options{.disk = model.store.disk.get(), .keys = model.store.options().keys};
  const auto compare = [&] {
    const auto copy = must(open_reader("/backup", options));
    const CommitNumber commit = copy->state()->commit();
    const Reference found = observe(*copy, [&] { return copy->reader().view(); });
    require_none(difference(model.commits().at(commit), found.without_orphans()));
    return commit;
  };
  if (StoreDirectory(*options.disk, "/backup").is_store()) compare();
  must(copy_store(TestStore::kPath, "/backup", false, options, no_progress));
  if (compare() != model.store.state()->commit()) require_none("the copy is behind");
}

}  // namespace packfs::model
