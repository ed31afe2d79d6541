#pragma once

// The files and folders that an archive consists of, wherever they lie.

#include <functional>
#include <memory>
#include <vector>

#include "packer/interchange/stream.h"

namespace packfs {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;

  uint64_t end() const { return offset + length; }
};

// Not thread-safe.
class StoredFile {
 public:
  virtual ~StoredFile() = default;

  virtual uint64_t size() const = 0;
  // Up to `count` bytes, and none only at the end.
  virtual Result<std::string> read(uint64_t offset, size_t count) = 0;
  // A hint that these ranges, which are sorted, will be read next.
  virtual void expect(const std::vector<ByteRange>& /*ranges*/) {}
};

class StoredFolder {
 public:
  virtual ~StoredFolder() = default;

  // A regular file that lies directly in it. It follows no symbolic link.
  virtual Result<std::shared_ptr<StoredFile>> open(const std::string& name) = 0;
  // Visits the names directly in it, for as long as `visit` returns true.
  virtual Status each_name(const std::function<bool(const std::string&)>& visit) = 0;
};

// The descriptor stays the caller's.
std::unique_ptr<StoredFolder> local_folder(int descriptor);

class StoredStream final : public Stream {
 public:
  StoredStream(std::shared_ptr<StoredFile> file, ByteRange range, Meter& meter)
      : file_(std::move(file)), left_(range), meter_(meter) {}
  // All of it, which is expected to be read.
  StoredStream(const std::shared_ptr<StoredFile>& file, Meter& meter)
      : StoredStream(file, {0, file->size()}, meter) {
    file->expect({left_});
  }

 private:
  Result<std::string_view> fill() override;

  std::shared_ptr<StoredFile> file_;
  ByteRange left_;
  Meter& meter_;
  std::string buffer_;
};

}  // namespace packfs
