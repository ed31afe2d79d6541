#include "packer/integrity/healing.h"
#include "tests/support/machine.h"

namespace packfs {
namespace {

class RemoteHealing : public testing::Test {
 protected:
  RemoteHealing() {
    Machine first(remote, settings);
    must(first.connect());
    must(first.volume->configure("parity", "2"));
    must(first.put(files));
    must(first.volume->flush());
    must(complete_parity(*first.volume, no_progress));
    must(first.volume->close());
  }

  std::string last_in(const std::string& folder) const {
    std::string name;
    for (const std::string& path : remote.files()) {
      if (is_within(path, "/" + folder)) name = path.substr(1);
    }
    return name;
  }
  void meet_damage() {
    must(writer.connect());
    ASSERT_TRUE(writer.holds(files));
  }
  Safeguards& safeguards() const { return writer.volume->safeguards(); }

  const Overrides settings{{"parity", "2"}, {"dedupe", "on"}};
  Files files = noise_files("a/", 12, 2500);
  FakeDisk remote;
  Machine writer{remote, settings};
};

TEST_F(RemoteHealing, EachKindOfObjectIsReplaced) {
  std::set<std::string> harmed;
  for (const char* folder : {"containers", "leaves", "timeline"}) {
    remote.flip_bit("/" + last_in(folder), 800);
    harmed.insert(last_in(folder));
  }
  meet_damage();
  EXPECT_TRUE(writer.is_sound());
  ASSERT_OK(finish_healing(*writer.volume, no_progress));
  EXPECT_TRUE(safeguards().healing().empty());
  EXPECT_TRUE(writer.is_sound());
  EXPECT_TRUE(writer.volume->health().problems().empty());
  for (const std::string& name : harmed) EXPECT_TRUE(safeguards().healed().contains(name)) << name;
}

TEST_F(RemoteHealing, AContainerIsNotCalledHealedWhileNewCopiesKeepIt) {
  const std::string name = last_in("containers");
  remote.flip_bit("/" + name, 8000);
  meet_damage();
  const Progress copy_a_file = [&](const auto& step, auto...) -> Status {
    if (step != "repacking") return {};
    const std::string path = fmt::format("copy-{}", files.size());
    files[path] = files.begin()->second;
    TRY(writer.put(path, files[path]));
    return writer.volume->committer().seal();
  };
  ASSERT_OK(finish_healing(*writer.volume, copy_a_file));
  EXPECT_TRUE(safeguards().healing().contains(name));
  EXPECT_TRUE(safeguards().healed().empty());

  ASSERT_OK(finish_healing(*writer.volume, no_progress));
  EXPECT_TRUE(safeguards().healed().contains(name));
  EXPECT_TRUE(writer.holds(files));
}

TEST_F(RemoteHealing, AContainerThatHasGotWorseIsNotCalledHealed) {
  const std::string name = last_in("containers");
  remote.flip_bit("/" + name, 8000);
  meet_damage();
  ASSERT_OK(writer.volume->close());
  writer.kill();
  writer.delete_folder("cache");
  for (uint64_t at = 2000; at < 25'000; at += 1000) remote.flip_bit("/" + name, 8 * at);
  ASSERT_OK(writer.connect());
  ASSERT_TRUE(safeguards().healing().contains(name));
  ASSERT_OK(finish_healing(*writer.volume, no_progress));
  EXPECT_TRUE(safeguards().healing().empty());
  EXPECT_TRUE(safeguards().healed().empty());
}

}  // namespace
}  // namespace packfs
