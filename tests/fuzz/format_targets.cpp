// Targets for whole files. The input edits a sound sample, both before its checksums are computed,
// to reach the code behind them, and after.

#include "base/compression.h"
#include "base/text.h"
#include "packer/engine/leaves/leaf_rows.h"
#include "packer/engine/storage/settings.h"
#include "packer/engine/storage/timeline.h"
#include "packer/format/container_reader.h"
#include "packer/format/log_reader.h"
#include "packer/format/tar_header.h"
#include "packer/objects/encryption/age_payload.h"
#include "packer/objects/local_store.h"
#include "tests/fuzz/targets.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/tables.h"

namespace packfs::fuzz {
namespace {

constexpr uint64_t kStoreId = 77;

std::string edited(Input& input, std::string bytes) {
  while (input.ConsumeBool()) {
    const size_t at = input.ConsumeIntegralInRange<size_t>(0, bytes.size());
    const std::string piece = input.ConsumeRandomLengthString(64);
    bytes.replace(at, input.ConsumeBool() ? input.ConsumeIntegral<uint8_t>() : piece.size(), piece);
  }
  return bytes;
}

std::string edited_frame(Input& input, std::string_view frame) {
  return must(compress(edited(input, must(decompress(frame, kMiB))), 1));
}

std::string edited_log_record(Input& input, uint64_t position) {
  constexpr size_t kChecksumAt = 4;
  constexpr size_t kCheckedAt = 12;
  std::string record =
      edited(input, log_format::encode_heads(kStoreId, position, 0, "a", "b") + "b");
  for (size_t at = 0; const size_t size = log_format::claimed_head_bytes(record.substr(at));) {
    if (at + size > record.size()) break;
    std::string sum;
    put_fixed(
        sum,
        checksum(record.substr(at + kCheckedAt, size - kCheckedAt), kStoreId ^ (position + at)), 8);
    record.replace(at + kChecksumAt, sum.size(), sum);
    at += size;
  }
  return record;
}

void mend_tar_checksums(std::string& bytes) {
  constexpr size_t kChecksumAt = 148;
  constexpr size_t kMagicAt = 257;
  for (size_t at = 0; at + kTarBlockBytes <= bytes.size(); at += kTarBlockBytes) {
    if (bytes.compare(at + kMagicAt, 5, "ustar") != 0) continue;
    bytes.replace(at + kChecksumAt, 8, 8, ' ');
    unsigned sum = 0;
    for (const uint8_t byte : bytes.substr(at, kTarBlockBytes)) sum += byte;
    bytes.replace(at + kChecksumAt, 8, fmt::format("{:07o}", sum) + '\0');
  }
}

}  // namespace

void age_header(Input& input) {
  static const age::Secrets secrets{{age::Identity::generate()}};
  static const std::string file_key(age::kFileKeyBytes, 'k');
  static const std::array samples{
      age::encrypt(age::wrap_for(secrets.identities[0].recipient(), file_key), file_key, "plain"),
      age::encrypt(age::wrap_with_passphrase("word", file_key, 1), file_key, "plain")};
  const std::string& sample = samples.at(input.ConsumeBool() ? 1 : 0);
  const std::string file = edited(input, sample);
  if (const auto header = age::Header::parse(file))
    require(file.starts_with(header->encode()), "a header has one spelling");
  require(!age::decrypt(file, secrets) || file == samples[0], "a changed file is refused");
}

void leaf(Input& input) {
  LeafFiles sample;
  for (uint32_t index = 0; index < 3; ++index) {
    sample.push_back({.ino = 20 + index,
                      .cookie = 20 + 2 * index,
                      .content = 9 - index,
                      .name = fmt::format("file-{}", 9 + index),
                      .named = 1,
                      .changed = 1 + index,
                      .mode = S_IFREG | 0644,
                      .size = uint64_t{700} * index,
                      .mtime = {1'800'000'000, index},
                      .container = 1,
                      .hash = index});
  }
  const std::string sound = must(encode_leaf(sample));
  const size_t frame_bytes = frame_size(sound);
  const auto files = decode_leaf(
      edited(input, edited_frame(input, sound.substr(0, frame_bytes)) + sound.substr(frame_bytes)));
  require(files || files.failed_with(kDamaged), "a bad leaf is damage");
  if (!files) return;
  require(must(decode_leaf(must(encode_leaf(*files)))) == *files, "a leaf survives being stored");
  for (const LeafFile& file : *files) {
    for (const Fate fate : {kLive, Fate{7}}) {
      for (const RowKind kind : kRowKinds) {
        const std::string key = FileRows{kRootIno, file, fate}.key(kind);
        const auto subject = subject_of(key);
        require(
            subject && subject->kind == kind && subject->is_about(file) && subject->allows(fate),
            "a key leads back to its file");
      }
    }
  }
}

void log(Input& input) {
  FakeDisk disk;
  uint64_t start = 0;
  do {
    std::string segment;
    while (input.ConsumeBool()) segment += edited_log_record(input, start + segment.size());
    must(disk.replace_file(log_format::segment_name(start), edited(input, segment)));
    start += segment.size();
  } while (input.ConsumeBool());
  const LogReader reader = must(LogReader::open(disk, "/", kStoreId, 0, OpenMode::kRead));
  uint64_t end = 0;
  const auto visit = [&](uint64_t position, const log_format::RecordHead& head) {
    require(position >= end, "records do not overlap");
    end = position + head.record_bytes();
    const auto data = reader.read_data(position, head.data_bytes);
    require(!data || checksum(*data) == head.data_hash, "data is checked");
    return Status();
  };
  const uint64_t mark = input.ConsumeIntegral<uint8_t>();
  const auto extent = reader.replay(0, mark, input.ConsumeBool(), visit);
  require(!extent || extent->end >= extent->synced, "a replay reaches what was synced");
}

void settings(Input& input) {
  const std::string text = edited(input, new_settings_file(kStoreId));
  std::ignore = parse_time_window(input.ConsumeRemainingBytesAsString());
  const auto parsed = parse_settings_file(text);
  if (!parsed) return;
  std::string rewritten = text;
  for (const Setting& setting : all_settings()) {
    rewritten = edit_settings_file(rewritten, setting.name, setting.get(parsed->settings));
  }
  const Settings again = must(parse_settings_file(rewritten)).settings;
  for (const Setting& setting : all_settings()) {
    require(setting.get(again) == setting.get(parsed->settings), "an edit keeps a setting");
  }
}

void tar(Input& input) {
  std::string bytes =
      edited(input, encode_tar_header({"name", S_IFREG, UINT32_MAX, UINT32_MAX, -1, 100 * kGiB}));
  mend_tar_checksums(bytes);
  const auto decode_all = [](std::string_view blocks) {
    Decoder in(blocks);
    return decode_tar_header([&](uint64_t count) { return std::string(in.bytes(count)); });
  };
  const auto header = decode_all(bytes);
  if (!header || !*header) return;
  require(must(decode_all(encode_tar_header(**header))).value().size == (*header)->size,
          "a header that was read can be written");
}

void container(Input& input) {
  using namespace container_format;
  const std::string frame = must(compress("plain", 1));
  const auto sum = static_cast<uint32_t>(Decoder(frame.substr(frame.size() - 4)).fixed(4));
  const Frame entry{static_cast<uint32_t>(frame.size()), 5, sum};
  const std::string sample = must(encode_manifest({kStoreId, {{2, 5}}}));
  const std::string payload = edited_frame(input, sample.substr(8));
  std::string manifest = sample.substr(0, 4);
  put_fixed(manifest, payload.size(), 4);
  manifest += payload;
  const std::string table =
      edited(input, encode_seek_table({entry, entry, manifest_frame(manifest.size())}));
  const std::string bytes = edited(input, frame + frame + manifest) + table;
  const Container record{
      .stored_bytes = bytes.size(), .frames = 3, .seek_table_hash = checksum(table)};

  FakeDisk disk;
  must(disk.replace_file("c", bytes));
  const auto reader = must(ContainerReader::open(must(disk.open("c", OpenMode::kRead)),
                                                 input.ConsumeBool() ? &record : nullptr));
  const auto frames = must(reader.read_frames(0, reader.frame_count()));
  for (size_t i = 0; i < frames.size(); ++i) {
    require(!frames[i] || reader.plain_start(i) + frames[i]->size() == reader.plain_start(i + 1),
            "a frame fills its place");
  }
  std::ignore = reader.manifest();
  std::ignore = reader.verify();
}

void timeline(Input& input) {
  using namespace run_format;
  BlockBuilder builder;
  for (const char* key : {"a", "ab", "abc"}) builder.add(key, "value");
  const std::string block = edited_frame(input, must(builder.finish()));
  const std::string trailer =
      must(encode_trailer({.identity = {kStoreId}, .blocks = {{"abc", 0, block.size()}}}));
  std::string summary = edited_frame(input, trailer.substr(0, trailer.size() - kFooterBytes));
  put_fixed(summary, summary.size(), 8);

  FakeDisk disk;
  must(disk.make_directory(kFolder));
  must(disk.replace_file(object_names({}).front(),
                         edited(input, block + summary + trailer.substr(trailer.size() - 4))));
  LocalStore store(disk, "/");
  const auto opened = Timeline::open(store, kStoreId, std::make_shared<RunCache>(kMiB));
  if (!opened) return;
  const bool readable = records_in(*opened) && opened->get("ab");
  require(readable || !opened->runs().front()->verify(), "a verified run can be read");
}

}  // namespace packfs::fuzz
