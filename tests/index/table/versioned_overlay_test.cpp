#include "index/table/versioned_overlay.h"

#include <random>
#include <thread>

#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

std::shared_ptr<VersionedOverlay> versioned_over(const Records& base) {
  return std::make_shared<VersionedOverlay>(
      std::make_shared<Overlay>(std::make_shared<Overlay>(table_of(base))));
}

void absorb_edits(VersionedOverlay& overlay, const Records& edits) {
  Overlay upper(overlay.newest());
  for (const auto& [key, value] : edits) upper.put(key, value);
  overlay.absorb(std::move(upper));
}

TEST(VersionedOverlay, EachVersionStaysAsItWasWhicheverOthersAreHeld) {
  std::mt19937_64 random(1);
  const auto any_key = [&] { return std::to_string(random() % 12); };
  for (int round = 0; round < 20; ++round) {
    Records model{{"1", "base"}, {"5", "base"}};
    const auto overlay = versioned_over(model);
    std::vector<std::pair<std::shared_ptr<const Table>, Records>> held;
    for (int step = 0; step < 100; ++step) {
      if (random() % 3 == 0) held.emplace_back(overlay->version(), model);
      if (!held.empty() && random() % 3 == 0)
        held.erase(held.begin() + static_cast<ptrdiff_t>(random() % held.size()));
      const Records edits{{any_key(), std::to_string(step)}, {any_key(), ""}};
      absorb_edits(*overlay, edits);
      for (const auto& [key, value] : edits) model[key] = value;
      std::erase_if(model, [](const auto& record) { return record.second.empty(); });
      for (const auto& [version, records] : held) {
        const std::string key = any_key();
        ASSERT_EQ(must(version->get(key)), records.contains(key) ? records.at(key) : "");
        ASSERT_EQ(must(records_in(*version)), records) << round << " " << step;
      }
    }
    ASSERT_EQ(must(records_in(*overlay->version())), model);
  }
}

TEST(VersionedOverlay, AReaderSeesWholeBatchesWhileTheWriterGoesOn) {
  const auto overlay = versioned_over({{"a", "0"}, {"z", "0"}});
  const std::jthread writer([&] {
    for (int n = 1; n <= 2000; ++n)
      absorb_edits(*overlay, {{"a", std::to_string(n)}, {"z", std::to_string(n)}});
  });
  for (Records seen; seen["a"] != "2000";) {
    seen = must(records_in(*overlay->version()));
    ASSERT_EQ(seen["a"], seen["z"]);
  }
}

TEST(VersionedOverlay, ACursorUnderWayMissesWhatComesLater) {
  const auto overlay = versioned_over({});
  absorb_edits(*overlay, {{"a", "1"}, {"c", "1"}});
  const auto version = overlay->version();
  const auto cursor = version->seek({}, {});
  ASSERT_TRUE(must(cursor->next()));
  absorb_edits(*overlay, {{"a", "2"}, {"b", "2"}, {"c", ""}, {"d", "2"}});
  EXPECT_EQ(cursor->value(), "1");
  ASSERT_TRUE(must(cursor->next()));
  EXPECT_EQ(cursor->key(), "c");
  EXPECT_EQ(cursor->value(), "1");
  EXPECT_FALSE(must(cursor->next()));
}

}  // namespace
}  // namespace packfs
