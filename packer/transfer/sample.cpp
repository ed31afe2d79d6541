#include "packer/transfer/sample.h"

#include <algorithm>

#include "base/compression.h"

namespace packfs {
namespace {

constexpr uint64_t kStretchBytes = 512 * kKiB;

TarHeader header_for_sample(const Item& item, uint64_t size) {
  return {item.path,          item.mode, item.uid,    item.gid,
          item.mtime.seconds, size,      item.device, item.target};
}

}  // namespace

void Sample::add(const Item& item, uint64_t size, const Reader& reader) {
  advance(kTarBlockBytes + size + tar_padding(size),
          [&](Stretch& stretch, uint64_t from, uint64_t until) {
            stretch.members.push_back({header_for_sample(item, size), from, until, reader});
          });
}

Result<uint64_t> Sample::add(const Item& item, Source& source, const Progress& progress) {
  const auto add_bytes = [&](std::string_view bytes) {
    advance(bytes.size(), [&](Stretch& stretch, uint64_t from, uint64_t until) {
      stretch.bytes += bytes.substr(from, until - from);
    });
  };
  add_bytes(encode_tar_header(header_for_sample(item, item.size)));
  if (!S_ISREG(item.mode)) return 0;
  while (true) {
    const Piece piece = TRY(source.read());
    if (piece.bytes.empty()) {
      add_bytes(std::string(tar_padding(piece.offset), '\0'));
      return piece.offset;
    }
    add_bytes(piece.bytes);
    TRY(progress("looking", stream_bytes_, expected_total(source, stream_bytes_)));
  }
}

Status Sample::estimate(const Progress& progress, Analysis& analysis) const {
  const Settings settings;
  std::array<uint64_t, 2> packed{};
  for (const Stretch& stretch : stretches_) {
    const std::string plain = TRY(read(stretch));
    for (const bool archive : {false, true}) {
      const Compression how = compression_for(settings, archive);
      for (uint64_t at = 0; at < plain.size(); at += how.frame_bytes) {
        packed[archive] += TRY(compress(plain.substr(at, how.frame_bytes), how.level)).size();
      }
    }
    TRY(progress("sampling", analysis.sampled_bytes += plain.size(),
                 stretches_.size() * kStretchBytes));
  }
  const double scale = static_cast<double>(stream_bytes_) /
                       static_cast<double>(std::max<uint64_t>(1, analysis.sampled_bytes));
  const auto scaled = [&](uint64_t bytes) {
    return static_cast<uint64_t>(scale * static_cast<double>(bytes));
  };
  analysis.stored_bytes += scaled(packed[0]);
  analysis.archived_bytes += scaled(packed[1]);
  analysis.containers = (scaled(packed[0]) + settings.block_bytes - 1) / settings.block_bytes;
  return {};
}

void Sample::advance(uint64_t length,
                     const std::function<void(Stretch&, uint64_t, uint64_t)>& pick) {
  for (uint64_t at = 0; at < length;) {
    if (stream_bytes_ % kStretchBytes == 0) choose();
    const uint64_t taken = std::min(length - at, kStretchBytes - stream_bytes_ % kStretchBytes);
    if (filling_ != nullptr) pick(*filling_, at, at + taken);
    at += taken;
    stream_bytes_ += taken;
  }
}

// Reservoir sampling.
void Sample::choose() {
  const uint64_t slot = random_() % (stream_bytes_ / kStretchBytes + 1);
  filling_ = nullptr;
  if (stretches_.size() < most_stretches_) {
    filling_ = &stretches_.emplace_back();
  } else if (slot < most_stretches_) {
    filling_ = &(stretches_[slot] = {});
  }
}

// A file that cannot be read is left out of the sample.
Result<std::string> Sample::read(const Stretch& stretch) {
  std::vector<Reading> readings;
  for (const Member& member : stretch.members) {
    const uint64_t from = std::max(member.from, kTarBlockBytes);
    const uint64_t until = std::min(member.until, kTarBlockBytes + member.header.size);
    readings.push_back(from < until ? member.reader(from - kTarBlockBytes, until - from) : nullptr);
  }
  std::string plain = stretch.bytes;
  for (size_t index = 0; index < readings.size(); ++index) {
    const Member& member = stretch.members[index];
    Result<std::string> body = readings[index] ? readings[index]() : std::string();
    if (body.failed_with(ECANCELED)) return body;
    if (!body) continue;
    body->resize(member.until - std::min(member.until, std::max(member.from, kTarBlockBytes)));
    if (member.from < kTarBlockBytes) plain += encode_tar_header(member.header);
    plain += *body;
  }
  return plain;
}

}  // namespace packfs
