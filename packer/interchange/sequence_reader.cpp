#include "packer/interchange/sequence_reader.h"

#include "base/text.h"

namespace packfs {
namespace {

constexpr int kOldestVersion = 4;
constexpr int32_t kSync = -1;
constexpr uint64_t kMarkerBytes = 16;
constexpr uint64_t kMaxKeyBytes = 64 * kKiB;
constexpr uint64_t kMaxBufferBytes = 64 * kMiB;

Failure malformed(std::string_view what) { return fail(kDamaged, "it is damaged: {}", what); }

// Hadoop's: one byte, or a byte that gives the sign and the count of those that follow.
Result<int64_t> take_vint(Stream& in) {
  const auto first = static_cast<int8_t>(TRY(in.take_some(1)).front());
  if (first >= -112) return first;
  const bool negative = first < -120;
  uint64_t value = 0;
  for (const char byte : TRY(in.take_exactly((negative ? -120 : -112) - first))) {
    value = value << 8 | static_cast<uint8_t>(byte);
  }
  return static_cast<int64_t>(negative ? ~value : value);
}

Result<uint64_t> as_length(int64_t number, uint64_t most = INT32_MAX) {
  if (number >= 0 && static_cast<uint64_t>(number) <= most) return number;
  return fail(kDamaged, "it is damaged: a length of {} is absurd", number);
}

Result<uint64_t> take_length(Stream& in) { return as_length(TRY(take_vint(in))); }

Result<std::string> take_class_name(Stream& in) {
  return in.take_exactly(TRY(as_length(TRY(take_vint(in)), kKiB)));
}

Result<Codec> codec_named(std::string_view name) {
  static const std::map<std::string_view, Codec> codecs{
      {"DefaultCodec", Codec::kZlib},  {"DeflateCodec", Codec::kZlib},  {"GzipCodec", Codec::kGzip},
      {"BZip2Codec", Codec::kBzip2},   {"SnappyCodec", Codec::kSnappy}, {"Lz4Codec", Codec::kLz4},
      {"ZStandardCodec", Codec::kZstd}};
  const auto found = codecs.find(name.substr(name.rfind('.') + 1));
  if (found != codecs.end() && name.starts_with("org.apache.hadoop.")) return found->second;
  return fail(ENOTSUP, "its codec, {}, is not one of Hadoop's own", printable(name));
}

}  // namespace

SequenceReader::Writable SequenceReader::writable_named(std::string_view name) {
  using enum Writable;
  static const std::map<std::string_view, Writable> classes{{"Text", kText},
                                                            {"BytesWritable", kBytes},
                                                            {"LongWritable", kLong},
                                                            {"IntWritable", kInt},
                                                            {"VIntWritable", kVarying},
                                                            {"VLongWritable", kVarying},
                                                            {"NullWritable", kNull},
                                                            {"long", kLong},
                                                            {"null", kNull}};
  constexpr std::string_view kPackage = "org.apache.hadoop.io.";
  if (name.starts_with(kPackage)) name.remove_prefix(kPackage.size());
  return classes.contains(name) ? classes.at(name) : kOther;
}

Status SequenceReader::read_header() {
  const int version = static_cast<uint8_t>(TRY(in_.take_exactly(4)).back());
  if (version < kOldestVersion) {
    return fail(ENOTSUP, "it is a SequenceFile of version {}, and only 4 to 6 are known", version);
  }
  const std::string key_class = TRY(take_class_name(in_));
  key_type_ = writable_named(key_class);
  if (key_type_ == Writable::kOther) {
    return fail(ENOTSUP, "its keys are {}; only text, bytes and numbers can name files",
                printable(key_class));
  }
  value_type_ = writable_named(TRY(take_class_name(in_)));
  const std::string flags = TRY(in_.take_exactly(2));
  if (flags[0] != 0) mode_ = flags[1] != 0 ? Mode::kBlock : Mode::kRecord;
  if (flags[0] != 0 && version >= 5) codec_ = TRY(codec_named(TRY(take_class_name(in_))));
  const uint64_t pairs = version >= 6 ? TRY(as_length(TRY(in_.take_int32()))) : 0;
  for (uint64_t text = 0; text < 2 * pairs; ++text) TRY(in_.skip(TRY(take_length(in_))));
  marker_ = TRY(in_.take_exactly(kMarkerBytes));
  return {};
}

Result<std::optional<SequenceReader::Record>> SequenceReader::next() {
  return mode_ == Mode::kBlock ? next_in_block() : next_alone();
}

Result<std::string_view> SequenceReader::read() {
  if (!value_left_) return values_->take(UINT64_MAX);
  if (*value_left_ == 0) {
    // A checksum comes after the last byte.
    if (records_left_ == 0) TRY(close_stored());
    return std::string_view();
  }
  const std::string_view bytes = TRY(values_->take_some(*value_left_));
  *value_left_ -= bytes.size();
  return bytes;
}

Result<std::optional<SequenceReader::Record>> SequenceReader::next_alone() {
  while (!TRY(read()).empty()) continue;
  int32_t total = kSync;
  while (total == kSync) {
    if (TRY(in_.at_end())) return std::nullopt;
    total = TRY(in_.take_int32());
    if (total == kSync) TRY(check_marker());
  }
  const uint64_t key_bytes = TRY(as_length(TRY(in_.take_int32()), TRY(as_length(total))));
  Record record{TRY(take_key(in_, key_bytes))};
  const bool compressed = mode_ == Mode::kRecord;
  open_stored(total - key_bytes, compressed);
  record.size = TRY(open_value(compressed ? std::nullopt : std::optional(total - key_bytes)));
  return record;
}

Result<std::optional<SequenceReader::Record>> SequenceReader::next_in_block() {
  while (!TRY(read()).empty()) continue;
  while (records_left_ == 0) {
    TRY(close_stored());
    if (TRY(in_.at_end())) return std::nullopt;
    TRY(open_block());
  }
  --records_left_;
  Record record{TRY(take_key(*keys_, TRY(take_length(*key_lengths_))))};
  record.size = TRY(open_value(TRY(take_length(*value_lengths_))));
  return record;
}

Status SequenceReader::check_marker() {
  if (TRY(in_.take_exactly(kMarkerBytes)) == marker_) return {};
  return malformed("a sync marker is wrong");
}

Status SequenceReader::open_block() {
  if (TRY(in_.take_int32()) != kSync) return malformed("a block does not start with a sync marker");
  TRY(check_marker());
  if (TRY(in_.at_end())) return cut_short();
  records_left_ = TRY(take_length(in_));
  key_lengths_.emplace(TRY(take_buffer()));
  keys_.emplace(TRY(take_buffer()));
  value_lengths_.emplace(TRY(take_buffer()));
  open_stored(TRY(take_length(in_)), true);
  return {};
}

Result<std::string> SequenceReader::take_buffer() {
  open_stored(TRY(take_length(in_)), true);
  std::string buffer;
  while (!TRY(values_->at_end())) {
    if (buffer.size() >= kMaxBufferBytes) return malformed("a block has over 64 MiB of keys");
    buffer += TRY(values_->take(kMaxBufferBytes - buffer.size()));
  }
  return buffer;
}

void SequenceReader::open_stored(uint64_t length, bool compressed) {
  decoded_.reset();
  values_ = &stored_.emplace(in_, length);
  if (!compressed) return;
  decoded_ = decode_stream(codec_, *stored_, meter_);
  values_ = decoded_.get();
}

Status SequenceReader::close_stored() {
  if (values_ == nullptr || TRY(values_->at_end())) return {};
  return malformed("a value is longer than it claims");
}

Result<std::optional<uint64_t>> SequenceReader::take_prefix(Stream& in, Writable type) {
  if (type == Writable::kText) return TRY(take_length(in));
  if (type == Writable::kBytes) return TRY(as_length(TRY(in.take_int32())));
  return std::nullopt;
}

Result<std::optional<std::string>> SequenceReader::take_key(Stream& in, uint64_t length) const {
  Slice bytes(in, TRY(as_length(static_cast<int64_t>(length), kMaxKeyBytes)));
  std::optional<std::string> key;
  if (const auto size = TRY(take_prefix(bytes, key_type_))) {
    key = TRY(bytes.take_exactly(*size));
  } else if (key_type_ == Writable::kVarying) {
    key = std::to_string(TRY(take_vint(bytes)));
  } else if (key_type_ != Writable::kNull) {
    int64_t number = TRY(bytes.take_int32());
    if (key_type_ == Writable::kLong) {
      number = number << 32 | static_cast<uint32_t>(TRY(bytes.take_int32()));
    }
    key = std::to_string(number);
  }
  if (bytes.taken() != length) return malformed("a key is longer than it claims");
  return key;
}

Result<std::optional<uint64_t>> SequenceReader::open_value(std::optional<uint64_t> length) {
  const uint64_t start = values_->taken();
  const auto size = TRY(take_prefix(*values_, value_type_));
  if (size && length && values_->taken() - start + *size != *length) {
    return malformed("the two lengths of a value differ");
  }
  return value_left_ = size ? size : length;
}

}  // namespace packfs
