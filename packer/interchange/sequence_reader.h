#pragma once

#include "packer/interchange/codecs.h"

namespace packfs {

// Reads the records of one SequenceFile. Values are streamed. After a failure it must not be used.
class SequenceReader {
 public:
  struct Record {
    std::optional<std::string> key;  // numbers in decimal; nothing for a NullWritable
    std::optional<uint64_t> size;    // of the value, if it is known beforehand
  };

  SequenceReader(Stream& in, Meter& meter) : in_(in), meter_(meter) {}

  // Comes first.
  Status read_header();
  Result<std::optional<Record>> next();
  // The value of the current record: a Text or BytesWritable without its length, any other class
  // as it is serialized. Empty at the end.
  Result<std::string_view> read();

 private:
  enum class Mode : uint8_t { kPlain, kRecord, kBlock };
  enum class Writable : uint8_t { kText, kBytes, kLong, kInt, kVarying, kNull, kOther };

  static Writable writable_named(std::string_view name);
  static Result<std::optional<uint64_t>> take_prefix(Stream& in, Writable type);

  Result<std::optional<Record>> next_alone();
  Result<std::optional<Record>> next_in_block();
  Status check_marker();
  Status open_block();
  Result<std::string> take_buffer();
  void open_stored(uint64_t length, bool compressed);
  Status close_stored();
  Result<std::optional<std::string>> take_key(Stream& in, uint64_t length) const;
  Result<std::optional<uint64_t>> open_value(std::optional<uint64_t> length);

  Stream& in_;
  Meter& meter_;
  Writable key_type_ = Writable::kOther;
  Writable value_type_ = Writable::kOther;
  Mode mode_ = Mode::kPlain;
  Codec codec_ = Codec::kZlib;
  std::string marker_;

  uint64_t records_left_ = 0;  // in the block
  std::optional<MemoryStream> key_lengths_, keys_, value_lengths_;
  // The value, or all those of the block.
  std::optional<Slice> stored_;
  std::unique_ptr<Stream> decoded_;
  Stream* values_ = nullptr;
  std::optional<uint64_t> value_left_ = 0;  // nothing if it runs to the end of values_
};

}  // namespace packfs
