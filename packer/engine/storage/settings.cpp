#include "packer/engine/storage/settings.h"

#include <algorithm>
#include <optional>

#include "index/tree/commit_records.h"
#include "packer/format/container_format.h"
#include "packer/format/leaf_format.h"
#include "packer/objects/parity/parity_code.h"

namespace packfs {
namespace {

using enum Setting::Kind;
using Number = Setting::Number;
using Text = Setting::Text;

constexpr uint64_t kCentury = 36500 * kDay;
constexpr uint64_t kMaxFrameBytes = container_format::kMaxFrameBytes;

Status check_window(std::string_view text) {
  TRY(parse_time_window(text));
  return {};
}

// Whether it exists is the machine's business: the store must open on any.
Status check_group(std::string_view name) {
  if (printable(name) == name && name.find_first_of("#\"'") == std::string_view::npos) return {};
  return fail(EINVAL, "'{}' cannot be a group's name", printable(name));
}

const std::vector<Setting> kSettings{
    {"block-size", Number{&Settings::block_bytes, kSize, 64 * kKiB, 4 * kGiB},
     "the most that a container stores"},
    {"small-file", Number{&Settings::small_file_bytes, kSize, 0, kMaxContentBytes},
     "a changed file up to this size may be packed whole again"},
    {"frame-size", Number{&Settings::frame_bytes, kSize, 4 * kKiB, kMaxFrameBytes},
     "bytes compressed together; what one small read decodes"},
    {"level", Number{&Settings::level, kNumber, 1, 19}, "zstd level for fresh data"},
    {"leaf-files", Number{&Settings::leaf_files, kNumber, 0, kMaxLeafFiles},
     "how many files of a directory are indexed together; 0 means none are", "leaves"},
    {"seal-size", Number{&Settings::seal_bytes, kSize, 4 * kKiB, 64 * kGiB},
     "seal when the log holds this much"},
    {"seal-age", Number{&Settings::seal_age_seconds, kDuration, 1, kCentury},
     "seal when the oldest unsealed change is this old"},
    {"cache-size", Number{&Settings::cache_bytes, kSize, kMiB, 1024 * kGiB},
     "memory for decoded frames and index blocks, from the next mount"},
    {"disk-cache-size", Number{&Settings::disk_cache_bytes, kSize, 0, 1024 * 1024 * kGiB},
     "local disk for what was read from a remote store, from the next mount"},
    {"grace", Number{&Settings::grace_seconds, kRetention, 0, kCentury},
     "how long a remote store keeps a needless object for readers on other machines"},
    {"partition-depth", Number{&Settings::partition_depth, kNumber, 0, 64},
     "directories at this depth are partitions; 0 means key=value directories"},
    {"partition-size", Number{&Settings::partition_bytes, kSize, 0, 1024 * kGiB},
     "a partition with less data than this shares its container"},
    {"repack", Number{&Settings::repack, kSwitch, 0, 1}, "off pauses repacking in the background"},
    {"repack-rate", Number{&Settings::repack_bytes_per_second, kSize, 0, 1024 * kGiB},
     "file data that background repacking moves in a second; 0 means no limit"},
    {"repack-window", Text{&Settings::repack_window, check_window},
     "local hours for background repacking, like 22:00-06:00; empty means any"},
    {"merge-count", Number{&Settings::merge_count, kNumber, 2, 256},
     "merge small containers when a size tier has this many"},
    {"merge-commits", Number{&Settings::merge_commits, kNumber, 0, UINT32_MAX},
     "or when their partition got none for this many commits; 0 means never"},
    {"dead-share", Number{&Settings::dead_percent, kNumber, 1, 100},
     "rewrite a container, or fold a file, when this percentage of it is dead"},
    {"fold-extents", Number{&Settings::fold_extents, kNumber, 2, UINT32_MAX},
     "fold a file that has this many more extents than it needs"},
    {"archive-frame-size", Number{&Settings::archive_frame_bytes, kSize, 4 * kKiB, kMaxFrameBytes},
     "frame-size for archived containers"},
    {"archive-level", Number{&Settings::archive_level, kNumber, 1, 19},
     "level for archived containers"},
    {"archive-age", Number{&Settings::archive_age_seconds, kDuration, 0, kCentury},
     "archive containers whose data is this old; 0 means never"},
    {"keep", Number{&Settings::keep_seconds, kRetention, 0, kCentury},
     "how long deleted and overwritten data is kept"},
    {"keep-commits", Number{&Settings::keep_commits, kNumber, 0, UINT32_MAX},
     "keep it for at least this many sealing commits, too"},
    {"keep-feed", Number{&Settings::keep_feed_seconds, kRetention, 0, kCentury},
     "how long the change feed is kept"},
    {"feed-group", Text{&Settings::feed_group, check_group},
     "a group whose members may flush a mounted store and read its feed"},
    {"parity", Number{&Settings::parity_percent, kNumber, 0, kMostParityPercent},
     "the percentage of space for mending damage; 0 means none, as on S3 and HDFS unless set",
     "parity"},
    {"dedupe", Number{&Settings::dedupe, kSwitch, 0, 1}, "on stores the bytes of equal files once",
     "deduplication"},
    {"quota-bytes", Number{&Settings::quota_bytes, kSize, 0, kMaxFileBytes},
     "the most that the sizes of all files may add up to; 0 means no limit", "quota"},
    {"quota-files", Number{&Settings::quota_files, kNumber, 0, kMaxFileBytes},
     "the most files and directories that there may be; 0 means no limit", "quota"},
    {"scrub-interval", Number{&Settings::scrub_interval_seconds, kDuration, 0, kCentury},
     "how often a mount reads every stored byte, to find rot; 0 means never"},
    {"scrub-rate", Number{&Settings::scrub_bytes_per_second, kSize, 0, 1024 * kGiB},
     "stored bytes that the scrub reads in a second; 0 means no limit"},
};

std::string format_number(Setting::Kind kind, uint64_t value) {
  if (kind == kSize) return format_exact_size(value);
  if (kind == kDuration || kind == kRetention) return format_duration(value);
  if (kind == kSwitch) return value != 0 ? "on" : "off";
  return std::to_string(value);
}

Result<uint64_t> parse_value(Setting::Kind kind, std::string_view text, Setting::Origin origin) {
  if (kind == kSize) return parse_size(text);
  if (kind == kRetention && origin == Setting::Origin::kTyped)
    return parse_unambiguous_duration(text);
  if (kind == kDuration || kind == kRetention) return parse_duration(text);
  if (kind == kNumber) return parse_number(trim(text.substr(0, text.size() - text.ends_with('%'))));
  const std::string word = lower_case(text);
  if (word == "on" || word == "yes" || word == "true" || word == "1") return 1;
  if (word == "off" || word == "no" || word == "false" || word == "0") return 0;
  return fail(EINVAL, "'{}' is neither on nor off", printable(text));
}

struct Assignment {
  std::string name;  // empty for a line that sets nothing
  std::optional<std::string_view> value;
};

Assignment parse_line(std::string_view line) {
  line = line.substr(0, line.find('#'));
  const size_t equals = line.find('=');
  Assignment assignment{lower_case(trim(line.substr(0, equals)))};
  if (equals == std::string_view::npos) return assignment;
  std::string_view value = trim(line.substr(equals + 1));
  if (value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'')) {
    value = value.substr(1, value.size() - 2);
  }
  assignment.value = value;
  return assignment;
}

Status apply_line(const Assignment& line, SettingsFile& file) {
  if (!line.value) return fail(EINVAL, "expected NAME = VALUE");
  if (line.name == "id") {
    file.store_id = TRY(parse_number(*line.value, 16));
  } else if (line.name == "key") {
    file.key_id = TRY(parse_number(*line.value, 16));
  } else if (line.name != "format") {
    TRY(TRY(find_setting(line.name))->set(file.settings, *line.value, Setting::Origin::kStored));
  }
  return {};
}

}  // namespace

std::string Setting::get(const Settings& settings) const {
  if (const auto* text = std::get_if<Text>(&type)) return settings.*text->field;
  const auto& number = std::get<Number>(type);
  return format_number(number.kind, settings.*number.field);
}

Status Setting::set(Settings& settings, std::string_view value, Origin origin) const {
  const auto naming = [&](const Error& error) {
    return fail(EINVAL, "{}: {}", name, error.message);
  };
  value = trim(value);
  if (const auto* text = std::get_if<Text>(&type)) {
    if (const Status valid = text->validate(value); !valid) return naming(valid.error());
    settings.*text->field = value;
    return {};
  }
  const auto& number = std::get<Number>(type);
  const auto parsed = parse_value(number.kind, value, origin);
  if (!parsed) return naming(parsed.error());
  if (*parsed < number.least || *parsed > number.most) {
    return fail(EINVAL, "{}: '{}' is not between {} and {}", name, printable(value),
                format_number(number.kind, number.least), format_number(number.kind, number.most));
  }
  settings.*number.field = *parsed;
  return {};
}

std::span<const Setting> all_settings() { return kSettings; }

Result<const Setting*> find_setting(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Setting& setting : kSettings) {
    if (setting.name == name) return &setting;
    names.push_back(setting.name);
  }
  return fail(EINVAL, "there is no setting '{}'{}", printable(name), suggestion(name, names));
}

bool TimeWindow::contains(uint64_t minute) const {
  return from < until ? from <= minute && minute < until : from <= minute || minute < until;
}

Result<TimeWindow> parse_time_window(std::string_view text) {
  if (text.empty()) return TimeWindow{};
  std::vector<uint64_t> minutes;
  const auto ends = split(text, '-');
  for (const std::string_view end : ends) {
    const auto fields = split(trim(end), ':');
    if (fields.empty() || fields.size() > 2) break;
    const uint64_t hour = parse_number(fields[0]).value_or(99);
    const uint64_t minute = fields.size() == 2 ? parse_number(fields[1]).value_or(99) : 0;
    if ((hour < 24 && minute < 60) || (hour == 24 && minute == 0))
      minutes.push_back(hour * 60 + minute);
  }
  if (ends.size() != 2 || minutes.size() != 2) {
    return fail(EINVAL, "'{}' is not a window; write it like 22:00-06:00", printable(text));
  }
  return TimeWindow{minutes[0], minutes[1]};
}

Result<SettingsFile> parse_settings_file(std::string_view text, StorePlace place) {
  if (is_utf16(text)) return fail(EINVAL, "it is UTF-16; save it as UTF-8");
  const std::vector<std::string_view> lines = lines_of(text);
  // The version comes first: a newer store has settings that we do not know.
  uint64_t version = 0;
  for (const std::string_view line : lines) {
    const Assignment found = parse_line(line);
    if (found.name == "format") version = parse_number(found.value.value_or("")).value_or(0);
  }
  if (version > kNewestFormat) {
    return fail(ENOTSUP,
                "the store has format version {}, and this packfs reads up to {}; upgrade it",
                version, kNewestFormat);
  }
  SettingsFile file{.settings = {.format = version}};
  if (place == StorePlace::kRemote) file.settings.parity_percent = 0;
  for (size_t index = 0; index < lines.size(); ++index) {
    const Assignment line = parse_line(lines[index]);
    if (line.name.empty() && !line.value) continue;
    if (const Status applied = apply_line(line, file); !applied) {
      return fail(EINVAL, "line {}: {}", index + 1, applied.error().message);
    }
  }
  if (version == 0) return fail(EINVAL, "the line 'format = {}' is missing", kNewestFormat);
  return file;
}

std::string new_settings_file(uint64_t store_id) {
  return fmt::format(
      "# A packfs store. 'packfs config' lists and changes the settings.\n"
      "format = {}\nid = {:016x}\n",
      kNewestFormat, store_id);
}

std::string with_key_id(std::string_view text, uint64_t key_id) {
  return edit_settings_file(edit_settings_file(text, "format", std::to_string(kNewestFormat)),
                            "key", fmt::format("{:016x}", key_id));
}

std::string edit_settings_file(std::string_view text, std::string_view name,
                               std::string_view value) {
  std::string edited;
  std::string wanted = fmt::format("{} = {}\n", name, value);
  for (const std::string_view line : lines_of(text)) {
    edited += parse_line(line).name == name ? std::exchange(wanted, {}) : std::string(line) + "\n";
  }
  return edited + wanted;
}

}  // namespace packfs
