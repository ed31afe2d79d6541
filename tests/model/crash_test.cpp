// A crash at every disk operation of a workload. Each is followed by a second one during recovery:
// at one point that moves along, or with PACKFS_CRASH_EVERYWHERE=1 at all of them.

#include "tests/model/operations.h"

namespace packfs::model {
namespace {

constexpr std::string_view kWorkload =
    "mkdir create create-many sync create symlink seal write link sync rename create write seal "
    "remove truncate create sync write seal snapshot switch-history create keep-house write sync "
    "compact remove write clean create sync write compact-full punch sync xattr restart create "
    "sync";

// Returns whether the disk crashed.
bool until_crash(Model& model, uint64_t operations, const std::function<void()>& work) {
  model.store.disk->crash_after(operations);
  try {
    work();
  } catch (const std::runtime_error&) {
    if (!model.store.disk->crashed()) throw;
  }
  return model.store.disk->crashed();
}

void run_workload(Model& model, std::string_view workload) {
  uint64_t seed = 100;
  model.recover();
  for (const std::string_view name : split(workload, ' ')) named_step(name, ++seed).run(model);
}

// Way 0 is a kill. The others are power cuts that keep nothing, or ever more, of what is unsynced.
constexpr uint64_t kWays = 5;
void stop(Model& model, uint64_t way, uint64_t seed) {
  way == 0 ? model.kill() : model.power_cut(4 * seed + way - 1);
}

void expect_recovery(Model& model, uint64_t seed) {
  model.recover();
  // What a kill left unsynced, recovery must have made durable before it built on it.
  named_step("create", seed).run(model);
  named_step(seed % 2 == 0 ? "seal" : "sync", seed).run(model);
  model.power_cut(0);
  model.recover();
  require_none(model.store.is_sound().message());
}

void crash_anywhere(const Model& unborn, uint64_t stride) {
  const bool everywhere = number_from_environment("PACKFS_CRASH_EVERYWHERE", 0) != 0;
  uint64_t point = 0;
  for (;; point += everywhere ? 1 : stride * crash_stride()) {
    Model crashed = unborn;
    if (!until_crash(crashed, point, [&] { run_workload(crashed, kWorkload); })) {
      EXPECT_TRUE(crashed.met_leaves());
      break;
    }
    crashed.kill();
    for (uint64_t way = 0; way < kWays; ++way) {
      SCOPED_TRACE(fmt::format("operation {}, way {}", point, way));
      Model stopped = crashed;
      stop(stopped, way, point);
      Model once = stopped;
      const uint64_t before = once.store.disk->operations();
      ASSERT_NO_THROW(once.recover());
      const uint64_t recovery = once.store.disk->operations() - before;
      if (everywhere || way == 0) {
        once.kill();
        ASSERT_NO_THROW(expect_recovery(once, point));
      }
      for (uint64_t second = 0; second < recovery; ++second) {
        if (!everywhere && (way != point % kWays || second != point / kWays % recovery)) continue;
        SCOPED_TRACE(fmt::format("then operation {} of recovery", second));
        Model twice = stopped;
        ASSERT_NO_THROW(until_crash(twice, second, [&] { twice.recover(); }));
        stop(twice, (way + second) % kWays, second);
        ASSERT_NO_THROW(expect_recovery(twice, point));
      }
    }
  }
  testing::Test::RecordProperty("operations", static_cast<int>(point));
  EXPECT_GT(point, 300U);
}

TEST(Crash, AnywhereLeavesATreeThatWasPassedThrough) { crash_anywhere(Model(small_settings()), 1); }

TEST(Crash, AnywhereInAnEncryptedStoreWithCopiesDoesTheSame) {
  Model model(small_settings({{"parity", "2"}, {"dedupe", "on"}}));
  model.store.encrypt();
  crash_anywhere(model, 13);
}

// After a kill, recovery sees what is not durable yet, and must not build on it before it is.
TEST(Crash, APowerCutAnywhereInTheRecoveryFromAKill) {
  const bool everywhere = number_from_environment("PACKFS_CRASH_EVERYWHERE", 0) != 0;
  const std::string_view workload = everywhere ? kWorkload : "create-many seal";
  const Overrides settings = small_settings({{"parity", "2"}});
  Model created(settings);
  created.recover();
  for (uint64_t point = everywhere ? 0 : created.store.disk->operations();;
       point += crash_stride()) {
    Model killed(settings);
    if (!until_crash(killed, point, [&] { run_workload(killed, workload); })) {
      EXPECT_TRUE(killed.met_leaves());
      break;
    }
    killed.kill();
    for (uint64_t second = 0;; ++second) {
      Model twice = killed;
      if (!until_crash(twice, second, [&] { twice.recover(); })) break;
      twice.power_cut(0);
      ASSERT_NO_THROW(twice.recover()) << "operation " << point << ", then " << second;
    }
  }
}

}  // namespace
}  // namespace packfs::model
