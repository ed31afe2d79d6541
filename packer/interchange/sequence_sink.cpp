// Writes SequenceFiles from Text (the path) to BytesWritable. They are not compressed, so that
// every Hadoop reads them, with or without native libraries.

#include <sys/stat.h>

#include <bit>

#include "base/random.h"
#include "base/text.h"
#include "packer/interchange/sink.h"

namespace packfs {
namespace {

constexpr uint64_t kBytesBetweenSyncs = 100 * kKiB;
constexpr uint64_t kSyncBytes = 20;
constexpr std::string_view kSuffix = ".seq";

std::string big_endian(uint64_t value, size_t width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> 8 * width);
  return bytes;
}

std::string as_text(std::string_view text) {
  if (text.size() < 128) return big_endian(text.size(), 1).append(text);
  const size_t width = (std::bit_width(text.size()) + 7) / 8;
  return big_endian(0x90 - width, 1).append(big_endian(text.size(), width)).append(text);
}

class SequenceSink final : public Sink {
 public:
  SequenceSink(Destination& folder, const PartPlan& plan, Losses& losses)
      : folder_(folder), parts_(folder, plan), losses_(losses) {}

  Status add(const Item& item, const Body& body) override {
    if (!losses_.flatten(item, body) || item.path.empty()) return {};
    if (S_ISDIR(item.mode)) {
      losses_.add("folders, except in the paths of files", item.path);
      return {};
    }
    const std::string key = as_text(item.path);
    const uint64_t record_bytes = key.size() + 4 + item.size;
    if (record_bytes > INT32_MAX) return fail(kLeftOut, "a SequenceFile's record ends at 2 GiB");
    losses_.add("owners, modes and times", item.path);

    Output& part = *TRY(parts_.place(item.size, kSyncBytes + 8 + record_bytes, kSuffix));
    if (part.size() == 0) TRY(start(part));
    if (part.size() >= synced_at_ + kBytesBetweenSyncs) {
      TRY(part.write(big_endian(UINT32_MAX, 4) + marker_));
      synced_at_ = part.size();
    }
    TRY(part.write(big_endian(record_bytes, 4) + big_endian(key.size(), 4) + key +
                   big_endian(item.size, 4)));
    return body.copy({0, item.size}, [&](std::string_view bytes) { return part.write(bytes); });
  }

  Status finish(bool whole) override {
    if (parts_.count() == 0) TRY(start(*TRY(parts_.place(0, 0, kSuffix))));
    TRY(parts_.flush());
    if (whole) TRY(folder_.add_file("_SUCCESS"));
    return folder_.publish();
  }

 private:
  Status start(Output& part) {
    // Readers search for the marker, so it must not be that of a SequenceFile among the values.
    marker_ = big_endian(random_number(), 8) + big_endian(random_number(), 8);
    synced_at_ = 0;
    const std::string no_compression_or_metadata(6, '\0');
    return part.write("SEQ\6" + as_text("org.apache.hadoop.io.Text") +
                      as_text("org.apache.hadoop.io.BytesWritable") + no_compression_or_metadata +
                      marker_);
  }

  Destination& folder_;
  Parts parts_;
  Losses& losses_;
  std::string marker_;
  uint64_t synced_at_ = 0;
};

}  // namespace

std::unique_ptr<Sink> sequence_sink(Destination& folder, const PartPlan& plan, Losses& losses) {
  return std::make_unique<SequenceSink>(folder, plan, losses);
}

}  // namespace packfs
