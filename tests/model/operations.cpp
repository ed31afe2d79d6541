#include "tests/model/operations.h"

#include <algorithm>

#include "packer/reading/scan.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/housekeeper.h"
#include "packer/upkeep/leaf_upkeep.h"
#include "tests/model/history_operations.h"
#include "tests/model/transfer_operations.h"

namespace packfs::model {
namespace {

using enum Operation::Kind;

// Mostly of that type, and now and then one that is to be refused.
Ino pick(const Model& model, Dice& dice, uint32_t type = 0) {
  std::vector<Ino> fitting;
  for (const auto& [ino, node] : model.tree().nodes) {
    if ((node.mode & S_IFMT) == type) fitting.push_back(ino);
  }
  const bool any = fitting.empty() || dice.one_in(20);
  return any ? dice.among(model.tree().nodes).first : dice.among(fitting);
}

// Few, so that they collide: two partitions, one too long for ustar and one that is not text.
std::string name(Dice& dice) {
  static const std::vector<std::string> kNames{
      "a", "b", "c", "d", "e", "k=1", "k=2", "\xff \n", std::string(200, 'n')};
  return dice.among(kNames);
}

std::pair<Ino, std::string> entry(const Model& model, Dice& dice) {
  const Ino parent = pick(model, dice, S_IFDIR);
  const auto& entries = model.tree().nodes.at(parent).entries;
  return {parent, entries.empty() || dice.one_in(10) ? name(dice) : dice.among(entries).first};
}

// On both sides of a frame, a small file and a part.
uint64_t length(Dice& dice) {
  return 1 + dice.below(dice.among(std::array{50, 600, 6'000, 6'000, 40'000}));
}

uint64_t offset(const Model& model, Dice& dice, Ino ino) {
  const uint64_t size = model.tree().nodes.at(ino).bytes.size();
  return dice.among(std::array{uint64_t{0}, size, size, dice.below(size + 1), dice.below(size + 1),
                               size + length(dice)});
}

uint32_t small_number(Dice& dice, uint32_t bound) {
  return static_cast<uint32_t>(dice.below(bound));
}

void write_to(Model& model, Dice& dice, Ino ino, uint64_t at) {
  std::string data = some_bytes(dice, length(dice));
  if (dice.one_in(3)) std::ranges::fill(data, data[0]);
  model.change(change::Write{ino, {at, data.size()}}, data);
}

template <uint32_t kType>
void create(Model& model, Dice& dice) {
  change::Create made{pick(model, dice, S_IFDIR),         name(dice),
                      kType | small_number(dice, 010000), small_number(dice, 3),
                      small_number(dice, 3) << 22,        022};
  if (kType == S_IFLNK) made.target = std::string(1 + dice.below(300), 't');
  if (kType == S_IFCHR) made.device = dice.below(UINT32_MAX);
  model.change(made);
  const Ino ino = model.tree().find(made.parent, made.name);
  if (kType == S_IFREG && ino != 0 && !dice.one_in(5)) write_to(model, dice, ino, 0);
}

// Enough small files in one directory for a leaf or two, so that every other operation meets those.
void create_many(Model& model, Dice& dice) {
  const Ino parent = pick(model, dice, S_IFDIR);
  for (uint64_t left = 2 + dice.below(7); left > 0; --left) {
    const std::string new_name = dice.one_in(8) ? name(dice) : fmt::format("f{}", dice.below(40));
    model.change(change::Create{parent, new_name, S_IFREG | 0644});
    const Ino ino = model.tree().find(parent, new_name);
    const std::string data = some_bytes(dice, dice.below(300));
    if (ino != 0 && !data.empty()) model.change(change::Write{ino, {0, data.size()}}, data);
  }
}

void hard_link(Model& model, Dice& dice) {
  for (const Ino ino : model.held()) {
    if (model.tree().nodes.at(ino).links == 0 && dice.one_in(2))
      return model.change(change::Adopt{{ino, pick(model, dice, S_IFDIR), name(dice)}});
  }
  model.change(change::HardLink{pick(model, dice, dice.one_in(3) ? 0 : S_IFREG),
                                pick(model, dice, S_IFDIR), name(dice)});
}

void remove(Model& model, Dice& dice) {
  const auto [parent, old_name] = entry(model, dice);
  const Ino ino = model.tree().find(parent, old_name);
  const bool directory = ino != 0 && S_ISDIR(model.tree().nodes.at(ino).mode);
  if (ino != 0 && dice.one_in(3)) model.hold(ino);
  model.change(change::Remove{parent, old_name, directory != dice.one_in(10)});
}

void rename(Model& model, Dice& dice) {
  const auto [parent, old_name] = entry(model, dice);
  auto [new_parent, new_name] = entry(model, dice);
  if (dice.one_in(2)) new_name = name(dice);
  model.change(change::Rename{parent, old_name, new_parent, new_name,
                              static_cast<change::Rename::Mode>(dice.below(3))});
}

void write(Model& model, Dice& dice) {
  const Ino ino = pick(model, dice, S_IFREG);
  write_to(model, dice, ino, offset(model, dice, ino));
}

void truncate(Model& model, Dice& dice) {
  const Ino ino = pick(model, dice, S_IFREG);
  model.change(change::SetAttributes{.ino = ino, .size = offset(model, dice, ino)});
}

void punch(Model& model, Dice& dice) {
  const Ino ino = pick(model, dice, S_IFREG);
  model.change(change::Write{ino, {offset(model, dice, ino), length(dice)}});
}

void set_attributes(Model& model, Dice& dice) {
  change::SetAttributes set{pick(model, dice)};
  if (dice.one_in(2)) set.mode = small_number(dice, 010000);
  if (dice.one_in(2)) set.uid = small_number(dice, UINT32_MAX);
  if (dice.one_in(2)) set.gid = small_number(dice, 3);
  if (dice.one_in(2)) set.atime = Time{small_number(dice, 1000), 999'999'999};
  if (dice.one_in(2)) set.mtime = Time{dice.among(std::array<int64_t, 3>{-1, 0, 1LL << 40}), 7};
  model.change(set);
}

void set_xattr(Model& model, Dice& dice) {
  change::SetXattr set{pick(model, dice), dice.one_in(2) ? "user.a" : "user.b", std::nullopt,
                       static_cast<change::SetXattr::Mode>(dice.below(3))};
  if (!dice.one_in(3)) set.value = std::string(dice.below(4), 'v');
  model.change(set);
}

void hold(Model& model, Dice& dice) { model.hold(pick(model, dice)); }

void release(Model& model, Dice& dice) {
  if (!model.held().empty()) model.release(dice.among(model.held()));
}

void read_range(Model& model, Dice& dice) {
  const Ino ino = pick(model, dice, S_IFREG);
  const Node& node = model.tree().nodes.at(ino);
  if (!S_ISREG(node.mode)) return;
  const uint64_t from = offset(model, dice, ino);
  const uint64_t count = length(dice);
  if (must(model.volume().reader().read(model.volume().reader().view(), ino, from, count)) !=
      node.bytes.substr(std::min(from, node.bytes.size()), count)) {
    require_none(fmt::format("inode {} has the wrong bytes at {}", ino, from));
  }
}

// A scan takes files straight from their leaves and frames, by ways that no other reader goes.
void scan(Model& model, Dice& dice) {
  const std::string top = dice.among(model.tree().directories()).first;
  Files expected;
  for (const auto& [path, node] : paths_of(model.tree())) {
    if (S_ISREG(node.mode) && is_within(path, top)) expected[path] = node.bytes;
  }
  const FixedTree tree(model.volume(), model.volume().reader().view());
  ScanOptions options{.selection = {{top}}, .shards = 1 + dice.below(3)};
  if (dice.one_in(2)) options.seed = dice.below(100);
  for (; options.shard < options.shards; ++options.shard) {
    const auto pass = must(Scan::start(tree, options));
    for (ScannedFiles some; !(some = must(pass->next())).files.empty();) {
      for (const ScannedFiles::File& file : some.files) {
        const auto wanted = expected.extract(&some.paths[file.path_start]);
        if (!wanted || wanted.mapped() != some.bytes.substr(file.start, file.size))
          require_none("a scan gives a wrong file, or one twice");
      }
    }
  }
  if (!expected.empty()) require_none("a scan leaves out " + expected.begin()->first);
}

void sync(Model& model, Dice& /*dice*/) { model.durably(model.volume().writer().sync()); }
void seal(Model& model, Dice& /*dice*/) { model.durably(model.volume().committer().seal()); }

void jump_clock(Model& model, Dice& dice) {
  model.store.now.seconds += dice.among(std::array{-7200, 70, 700, 4000, 200'000});
  must(model.volume().committer().seal_if_due());
}

void switch_history(Model& model, Dice& /*dice*/) {
  must(model.volume().configure("keep", model.volume().settings().keep_seconds > 0 ? "0" : "1h"));
}

void switch_dedupe(Model& model, Dice& /*dice*/) {
  const Settings settings = model.volume().settings();
  if (settings.format >= 2)
    must(model.volume().configure("dedupe", settings.dedupes() ? "off" : "on"));
}

// In half of all long work, users go on in the middle of it.
Progress meddler(Model& model, Dice& dice) {
  if (dice.one_in(2)) return no_progress;
  return [&model, &dice, left = 6](auto, auto, auto) mutable {
    if (!dice.one_in(4) || --left < 0) return Status();
    model.note_commits();
    random_step(dice.below(UINT64_MAX), kChange).run(model);
    if (dice.one_in(2)) seal(model, dice);
    return Status();
  };
}

void compact_with(Model& model, Dice& dice, const CompactOptions& options) {
  // Its folder may be renamed, but not before it has been found.
  const Progress progress = options.path.empty() ? meddler(model, dice) : no_progress;
  const RepackReport report = must(compact(model.volume(), options, progress));
  if (!report.damage.empty()) require_none(report.damage[0].cause);
}

template <bool kFull, bool kArchive>
void compact_store(Model& model, Dice& dice) {
  compact_with(model, dice, {.full = kFull, .archive = kArchive});
}

void compact_folder(Model& model, Dice& dice) {
  compact_with(model, dice,
               {dice.among(model.tree().directories()).first, dice.one_in(2), dice.one_in(4)});
}

void clean_history(Model& model, Dice& dice) {
  const Retention retention{dice.one_in(2) ? 0 : dice.below(100), dice.below(3)};
  must(clean(model.volume(), retention, meddler(model, dice)));
}

void fold_leaves(Model& model, Dice& dice) {
  const Progress progress = meddler(model, dice);
  must(fold_into_leaves(model.volume(), {.thorough = dice.one_in(2)}, progress));
  must(repack_leaves(model.volume(), dice.one_in(2), progress));
}

void upgrade(Model& model, Dice& /*dice*/) { must(model.volume().upgrade()); }

void checkpoint(Model& model, Dice& /*dice*/) {
  must(write_checkpoint(model.volume(), no_progress));
}

void keep_house(Model& model, Dice& dice) {
  must(Housekeeper(model.volume()).run(meddler(model, dice)));
}

void restart(Model& model, Dice& /*dice*/) {
  model.durably(model.volume().close());
  model.store.volume.reset();
  model.recover();
}

void kill(Model& model, Dice& /*dice*/) {
  model.kill();
  model.recover();
}

void cut_power(Model& model, Dice& dice) {
  model.power_cut(dice.below(UINT64_MAX));
  model.recover();
}

void delete_index(Model& model, Dice& /*dice*/) {
  model.kill();
  model.store.delete_folder("index");
  model.recover();
}

void crash_in_upkeep(Model& model, Dice& dice) {
  model.store.disk->crash_after(dice.below(dice.one_in(2) ? 30 : 120));
  try {
    random_step(dice.below(UINT64_MAX), kUpkeep).run(model);
  } catch (const std::runtime_error&) {
    if (!model.store.disk->crashed()) throw;
  }
  dice.one_in(3) ? kill(model, dice) : cut_power(model, dice);
}

constexpr auto kOperations = std::to_array<Operation>({
    {"create", kChange, 24, create<S_IFREG>},
    {"create-many", kChange, 10, create_many},
    {"mkdir", kChange, 8, create<S_IFDIR>},
    {"symlink", kChange, 2, create<S_IFLNK>},
    {"mknod", kChange, 1, create<S_IFCHR>},
    {"mkfifo", kChange, 1, create<S_IFIFO>},
    {"socket", kChange, 1, create<S_IFSOCK>},
    {"link", kChange, 6, hard_link},
    {"remove", kChange, 12, remove},
    {"rename", kChange, 12, rename},
    {"write", kChange, 36, write},
    {"truncate", kChange, 8, truncate},
    {"punch", kChange, 6, punch},
    {"setattr", kChange, 4, set_attributes},
    {"xattr", kChange, 6, set_xattr},
    {"hold", kChange, 3, hold},
    {"release", kChange, 4, release},
    {"read", kChange, 6, read_range},
    {"scan", kChange, 4, scan},
    {"read-past", kChange, 6, read_past},
    {"snapshot", kUpkeep, 4, take_snapshot},
    {"delete-snapshot", kUpkeep, 2, drop_snapshot},
    {"restore", kCommit, 5, restore_path},
    {"expire", kCommit, 1, expire_by_mtime},
    {"import", kCommit, 3, import_file},
    {"copy", kUpkeep, 4, back_up},
    {"sync", kUpkeep, 6, sync},
    {"seal", kUpkeep, 20, seal},
    {"jump-clock", kUpkeep, 4, jump_clock},
    {"switch-history", kUpkeep, 1, switch_history},
    {"switch-dedupe", kUpkeep, 1, switch_dedupe},
    {"compact", kUpkeep, 3, compact_store<false, false>},
    {"compact-archive", kUpkeep, 1, compact_store<false, true>},
    {"compact-full", kUpkeep, 2, compact_store<true, false>},
    {"compact-full-archive", kUpkeep, 1, compact_store<true, true>},
    {"compact-folder", kUpkeep, 3, compact_folder},
    {"clean", kUpkeep, 3, clean_history},
    {"fold-leaves", kUpkeep, 6, fold_leaves},
    {"upgrade", kUpkeep, 2, upgrade},
    {"checkpoint", kUpkeep, 1, checkpoint},
    {"keep-house", kUpkeep, 8, keep_house},
    {"restart", kRestart, 1, restart},
    {"kill", kRestart, 2, kill},
    {"cut-power", kRestart, 3, cut_power},
    {"delete-index", kRestart, 1, delete_index},
    {"crash-in-upkeep", kRestart, 4, crash_in_upkeep},
});

}  // namespace

std::string some_bytes(Dice& dice, uint64_t size) {
  if (size == 0 || dice.one_in(2)) return noise(size, dice.below(UINT64_MAX));
  return noise(size > 10'000 ? 12'000 : size > 1000 ? 3000 : 200, dice.below(2));
}

void Step::run(Model& model) const {
  Dice dice(seed);
  operation->run(model, dice);
  model.note_commits();
}

std::ostream& operator<<(std::ostream& out, const Step& step) {
  return out << step.operation->name << ' ' << step.seed;
}

Step random_step(uint64_t seed, std::optional<Operation::Kind> kind) {
  std::vector<const Operation*> lots;
  for (const Operation& operation : kOperations) {
    if (kind.value_or(operation.kind) == operation.kind) {
      lots.insert(lots.end(), operation.weight, &operation);
    }
  }
  return {Dice(~seed).among(lots), seed};
}

Step named_step(std::string_view name, uint64_t seed) {
  const auto* operation = std::ranges::find(kOperations, name, &Operation::name);
  if (operation == kOperations.end()) throw std::out_of_range(std::string(name));
  return {operation, seed};
}

}  // namespace packfs::model
