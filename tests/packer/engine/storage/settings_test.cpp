#include "packer/engine/storage/settings.h"

#include "tests/support/test_store.h"

namespace packfs {
namespace {

TEST(SettingsFile, IsReadAsEditorsWriteIt) {
  EXPECT_EQ(must(parse_settings_file("format\xc2\xa0= 1\nlevel =\xc2\xa0 7")).settings.level, 7U);
  const SettingsFile file = must(parse_settings_file(
      "\xef\xbb\xbf# mine\r\nformat=1\r\n\r\n ID = ff \r\nBlock-Size = \"64 mb\" # why\r"
      "repack = Off\ndead-share = 30%\nrepack-window = '22:00-6'\nkeep = 1h 30m"));
  EXPECT_EQ(file.store_id, 255U);
  EXPECT_EQ(file.settings.block_bytes, 64 * kMiB);
  EXPECT_EQ(file.settings.repack, 0U);
  EXPECT_EQ(file.settings.dead_percent, 30U);
  EXPECT_EQ(file.settings.keep_seconds, 90 * kMinute);
  const TimeWindow window = must(parse_time_window(file.settings.repack_window));
  EXPECT_TRUE(window.contains(23 * 60) && window.contains(0));
  EXPECT_FALSE(window.contains(6 * 60));
}

TEST(SettingsFile, ErrorsSayWhereAndWhat) {
  const Files complaints{{"format = 1\n\nblok-size = 1M", "line 3: there is no setting"},
                         {"format = 1\nblok-size = 1M", "did you mean 'block-size'"},
                         {"format = 1\nlevel = 0", "between 1 and 19"},
                         {"format = 1\nlevel", "NAME = VALUE"},
                         {"format = 1\nrepack-window = 25-3", "22:00-06:00"},
                         {"new-setting = 1\nformat = 3", "format version 3"},
                         {"\xff\xfe", "UTF-16"},
                         {"", "'format = 2' is missing"}};
  for (const auto& [text, complaint] : complaints) {
    const std::string message = succeeded(parse_settings_file(text)).message();
    EXPECT_NE(message.find(complaint), std::string::npos) << text << ": " << message;
  }
}

TEST(SettingsFile, AnEditKeepsAllElseAndEveryDefaultParsesBack) {
  EXPECT_EQ(edit_settings_file("# a\nlevel = 1\nkeep = 0 # b\nLEVEL=2", "level", "5"),
            "# a\nlevel = 5\nkeep = 0 # b\n");
  for (const Setting& setting : all_settings()) {
    const std::string text =
        edit_settings_file(new_settings_file(1), setting.name, setting.get({}));
    EXPECT_EQ(setting.get(must(parse_settings_file(text)).settings), setting.get({}));
  }
}

}  // namespace
}  // namespace packfs
