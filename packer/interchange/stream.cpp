#include "packer/interchange/stream.h"

#include <poll.h>

#include <algorithm>

#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kFreeBytes = 256 * kMiB;
constexpr uint64_t kReadBytes = 256 * kKiB;

}  // namespace

Status Meter::count_given(uint64_t bytes) {
  given_bytes_ += bytes;
  if (max_expansion_ != 0 && given_bytes_ > kFreeBytes) {
    exceeded_ |= (given_bytes_ - kFreeBytes) / max_expansion_ > position().done;
  }
  if (!exceeded_) return {};
  return fail(EFBIG, "it expands more than {} times; if you trust it, raise --max-expansion",
              max_expansion_);
}

Source::Position Meter::position() const {
  // Members that overlap do not earn their bytes twice.
  return {stored_bytes_ == 0 ? read_bytes_ : std::min(read_bytes_, stored_bytes_), stored_bytes_};
}

Failure cut_short() { return fail(kDamaged, "it is truncated: the data ends too early"); }

Failure must_be_unpacked(std::string_view feature, std::string_view command) {
  return fail(ENOTSUP,
              "it {}, which packfs cannot read; unpack the archive with '{} ARCHIVE' in an "
              "empty directory, and import that",
              feature, command);
}

Result<std::string> FileRange::read(uint64_t offset, uint64_t count, Meter& meter) const {
  return FileStream(descriptor, start + offset, meter, count).take_exactly(count);
}

Result<std::string_view> Stream::peek() {
  if (ready_ && ready_->empty()) ready_ = fill();
  return TRY(ready_).substr(0, 4 * kMiB);
}

Result<std::string_view> Stream::take(uint64_t most) {
  const std::string_view bytes = TRY(peek()).substr(0, most);
  ready_->remove_prefix(bytes.size());
  taken_ += bytes.size();
  return bytes;
}

Result<std::string_view> Stream::take_some(uint64_t most) {
  if (most == 0) return std::string_view();
  if (TRY(at_end())) return cut_short();
  return take(most);
}

Result<std::string> Stream::take_up_to(uint64_t count) {
  std::string bytes;
  while (bytes.size() < count && !TRY(at_end())) bytes += TRY(take(count - bytes.size()));
  return bytes;
}

Result<std::string> Stream::take_exactly(uint64_t count) {
  std::string bytes;
  while (bytes.size() < count) bytes += TRY(take_some(count - bytes.size()));
  return bytes;
}

Status Stream::skip(uint64_t count) {
  while (count > 0) count -= TRY(take_some(count)).size();
  return {};
}

Result<int32_t> Stream::take_int32() {
  uint32_t value = 0;
  for (const char byte : TRY(take_exactly(4))) value = value << 8 | static_cast<uint8_t>(byte);
  return static_cast<int32_t>(value);
}

Result<std::string_view> FileStream::fill() {
  buffer_.resize(std::min(left_, kReadBytes));
  size_t size = 0;
  while (size < buffer_.size()) {
    const size_t room = buffer_.size() - size;
    for (pollfd input{descriptor_, POLLIN}; !offset_ && interrupted && poll(&input, 1, 200) <= 0;) {
      if (interrupted()) return fail(ECANCELED, "interrupted");
    }
    const ssize_t got = offset_ ? ::pread(descriptor_, &buffer_[size], room, *offset_ + size)
                                : ::read(descriptor_, &buffer_[size], room);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return fail(errno);
    if (got > 0) size += got;
  }
  left_ = size < buffer_.size() ? 0 : left_ - size;
  if (offset_) *offset_ += size;
  meter_.count_read(size);
  return std::string_view(buffer_).substr(0, size);
}

Result<std::string_view> Slice::fill() {
  const std::string_view bytes = TRY(whole_.take_some(left_));
  left_ -= bytes.size();
  return bytes;
}

Result<std::string_view> MemoryStream::fill() { return std::string_view(bytes_).substr(taken()); }

}  // namespace packfs
