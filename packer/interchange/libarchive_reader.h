#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "packer/interchange/stream.h"

namespace packfs {

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// A libarchive reader that is fed from a Stream. Choose its formats through get(), then open it.
class LibarchiveReader {
 public:
  LibarchiveReader() = default;
  LibarchiveReader(const LibarchiveReader&) = delete;
  ~LibarchiveReader() { archive_read_free(handle_); }

  archive* get() const { return handle_; }

  // The arguments must outlive the reader.
  Status open(Stream& in);
  // For a format that seeks.
  Status open(const FileRange& file, Meter& meter);

  // Null at the end.
  Result<archive_entry*> next_entry();
  // More of the current entry, as Stream gives bytes. Empty at its end.
  Result<std::string_view> read();

 private:
  Failure failure() const;
  static la_ssize_t feed(archive* handle, void* self, const void** buffer);
  static la_int64_t seek(archive* handle, void* self, la_int64_t offset, int whence);

  archive* handle_ = archive_read_new();
  Stream* in_ = nullptr;
  Status input_;
  std::string_view unread_;

  FileRange file_;
  Meter* meter_ = nullptr;
  std::optional<FileStream> file_stream_;
  uint64_t sought_ = 0;
  // The stream follows at the next read: after a seek that fails, its buffer is still in use.
  bool moved_ = false;
};

}  // namespace packfs
