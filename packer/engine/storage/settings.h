#pragma once

// A store's settings, and the file that holds them with the store's identity (docs/settings.md).

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/result.h"
#include "base/text.h"

namespace packfs {

// Format 1 is format 2 without leaves and parity.
inline constexpr uint64_t kNewestFormat = 2;

struct Settings {
  uint64_t format = kNewestFormat;  // no setting: only an upgrade changes it
  uint64_t block_bytes = 128 * kMiB;
  uint64_t small_file_bytes = 4 * kMiB;
  uint64_t frame_bytes = 64 * kKiB;
  uint64_t level = 3;
  uint64_t leaf_files = 128;
  uint64_t seal_bytes = 512 * kMiB;
  uint64_t seal_age_seconds = kMinute;
  uint64_t cache_bytes = 64 * kMiB;
  uint64_t disk_cache_bytes = kGiB;
  uint64_t grace_seconds = 5 * kMinute;
  uint64_t partition_depth = 0;
  uint64_t partition_bytes = 4 * kMiB;
  uint64_t repack = 1;
  uint64_t repack_bytes_per_second = 100 * kMiB;
  std::string repack_window;
  uint64_t merge_count = 16;
  uint64_t merge_commits = 120;
  uint64_t dead_percent = 25;
  uint64_t fold_extents = 64;
  uint64_t archive_frame_bytes = 2 * kMiB;
  uint64_t archive_level = 10;
  uint64_t archive_age_seconds = 0;
  uint64_t keep_seconds = kDay;
  uint64_t keep_commits = 0;
  uint64_t keep_feed_seconds = 7 * kDay;
  std::string feed_group;
  uint64_t parity_percent = 2;
  uint64_t dedupe = 0;
  uint64_t quota_bytes = 0;
  uint64_t quota_files = 0;
  uint64_t scrub_interval_seconds = 30 * kDay;
  uint64_t scrub_bytes_per_second = 8 * kMiB;

  bool makes_leaves() const { return format >= 2 && leaf_files > 0; }
  // Fewer files of one directory are not worth a leaf.
  uint64_t fewest_leaf_files() const { return (leaf_files + 31) / 32; }
  uint64_t parity() const { return format >= 2 ? parity_percent : 0; }
  bool dedupes() const { return format >= 2 && dedupe != 0; }
  bool keeps_history() const { return keep_seconds > 0 || keep_commits > 0; }
};

struct Setting {
  // A retention is a duration after which something is destroyed.
  enum class Kind : uint8_t { kSize, kDuration, kRetention, kNumber, kSwitch };
  // An ambiguous retention is refused when it is typed. A stored one is seconds or minutes.
  enum class Origin : uint8_t { kTyped, kStored };
  struct Number {
    uint64_t Settings::*field;
    Kind kind;
    uint64_t least, most;
  };
  struct Text {
    std::string Settings::*field;
    Status (*validate)(std::string_view);
  };

  std::string_view name;
  std::variant<Number, Text> type;
  std::string_view meaning;
  // If format 1 cannot have it, what that lacks.
  std::string_view new_in_format_2 = {};

  // In a form that set accepts.
  std::string get(const Settings& settings) const;
  Status set(Settings& settings, std::string_view value, Origin origin = Origin::kTyped) const;
};

std::span<const Setting> all_settings();
// Fails with EINVAL, and names the nearest setting.
Result<const Setting*> find_setting(std::string_view name);

// Minutes after local midnight; `until` may be the smaller. All day if they are equal.
struct TimeWindow {
  uint64_t from = 0;
  uint64_t until = 0;

  bool contains(uint64_t minute) const;
};
// "22:00-06:00", or "" for all day.
Result<TimeWindow> parse_time_window(std::string_view text);

struct SettingsFile {
  uint64_t store_id = 0;
  Settings settings;
  uint64_t key_id = 0;  // 0 unless it is encrypted
};

// Where a store is. S3 and HDFS keep their own redundancy, so there parity is off unless it is set.
enum class StorePlace : uint8_t { kLocal, kRemote };

// Takes CRLF, a byte-order mark, spaces, quotes and comments. An error names the line.
Result<SettingsFile> parse_settings_file(std::string_view text,
                                         StorePlace place = StorePlace::kLocal);
std::string new_settings_file(uint64_t store_id);
// `text`, for a store that is encrypted with the key of that id.
std::string with_key_id(std::string_view text, uint64_t key_id);
// `text` with that one setting changed, and all else as it was.
std::string edit_settings_file(std::string_view text, std::string_view name,
                               std::string_view value);

}  // namespace packfs
