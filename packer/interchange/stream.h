#pragma once

// Untrusted bytes, read once and in order.

#include "base/descriptor.h"
#include "packer/interchange/archive.h"

namespace packfs {

// Sets what an archive gives against what is read from it, as ArchiveOptions says.
class Meter {
 public:
  static constexpr uint64_t kItemBytes = 512;

  // `stored_bytes` is the archive's size, or 0 if that is unknown.
  Meter(const ArchiveOptions& options, uint64_t stored_bytes)
      : max_expansion_(options.max_expansion), stored_bytes_(stored_bytes) {}

  void count_read(uint64_t bytes) { read_bytes_ += bytes; }
  // Fails with EFBIG past the limit, and ever after.
  Status count_given(uint64_t bytes);
  Source::Position position() const;

 private:
  uint64_t max_expansion_;
  uint64_t stored_bytes_;
  uint64_t read_bytes_ = 0;
  uint64_t given_bytes_ = 0;
  bool exceeded_ = false;
};

// What it returns is at most 4 MiB and valid until the next call. A failure repeats for ever, and
// its message does not name the archive.
class Stream {
 public:
  virtual ~Stream() = default;

  // What comes next, without taking it. Empty only at the end.
  Result<std::string_view> peek();
  Result<std::string_view> take(uint64_t most);
  // Fewer only at the end.
  Result<std::string> take_up_to(uint64_t count);
  // These fail with kDamaged if the bytes end first.
  Result<std::string_view> take_some(uint64_t most);
  Result<std::string> take_exactly(uint64_t count);
  Status skip(uint64_t count);
  // Big-endian.
  Result<int32_t> take_int32();

  Result<bool> at_end() { return TRY(peek()).empty(); }
  uint64_t taken() const { return taken_; }

 private:
  virtual Result<std::string_view> fill() = 0;

  Result<std::string_view> ready_;
  uint64_t taken_ = 0;
};

Failure cut_short();
// "it FEATURE", and that `command` can unpack it.
Failure must_be_unpacked(std::string_view feature, std::string_view command);

// Part of a file whose descriptor stays the caller's.
struct FileRange {
  int descriptor = -1;
  uint64_t start = 0;
  uint64_t size = 0;

  // From `offset` within the range. Fails with kDamaged if the file ends first.
  Result<std::string> read(uint64_t offset, uint64_t count, Meter& meter) const;
};

// Reads a descriptor that stays the caller's. Only the last piece is small, even from a pipe.
class FileStream final : public Stream {
 public:
  // From `offset`, or without one as a pipe is read.
  FileStream(int descriptor, std::optional<uint64_t> offset, Meter& meter,
             uint64_t length = UINT64_MAX)
      : descriptor_(descriptor), offset_(offset), left_(length), meter_(meter) {}

  std::function<bool()> interrupted;  // as in ArchiveOptions

 private:
  Result<std::string_view> fill() override;

  int descriptor_;
  std::optional<uint64_t> offset_;
  uint64_t left_;
  Meter& meter_;
  std::string buffer_;
};

// The next `length` bytes of another stream, which must have that many.
class Slice final : public Stream {
 public:
  Slice(Stream& whole, uint64_t length) : whole_(whole), left_(length) {}

 private:
  Result<std::string_view> fill() override;

  Stream& whole_;
  uint64_t left_;
};

class MemoryStream final : public Stream {
 public:
  explicit MemoryStream(std::string bytes) : bytes_(std::move(bytes)) {}

 private:
  Result<std::string_view> fill() override;

  std::string bytes_;
};

}  // namespace packfs
