#include "packer/interchange/libarchive_reader.h"

#include "base/text.h"

namespace packfs {

Status LibarchiveReader::open(Stream& in) {
  in_ = &in;
  archive_read_set_read_callback(handle_, feed);
  archive_read_set_callback_data(handle_, this);
  if (archive_read_open1(handle_) != ARCHIVE_OK) return failure();
  return {};
}

Status LibarchiveReader::open(const FileRange& file, Meter& meter) {
  file_ = file;
  meter_ = &meter;
  archive_read_set_seek_callback(handle_, seek);
  return open(file_stream_.emplace(file.descriptor, file.start, meter));
}

Result<archive_entry*> LibarchiveReader::next_entry() {
  unread_ = {};
  archive_entry* entry = nullptr;
  const int code = archive_read_next_header(handle_, &entry);
  if (code == ARCHIVE_EOF && input_) return nullptr;
  if (code != ARCHIVE_OK) return failure();
  return entry;
}

Result<std::string_view> LibarchiveReader::read() {
  while (unread_.empty()) {
    const void* bytes = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int code = archive_read_data_block(handle_, &bytes, &size, &offset);
    if (code == ARCHIVE_EOF && input_) return std::string_view();
    if (code != ARCHIVE_OK) return failure();
    unread_ = {static_cast<const char*>(bytes), size};
  }
  const std::string_view piece = unread_.substr(0, 4 * kMiB);
  unread_.remove_prefix(piece.size());
  return piece;
}

Failure LibarchiveReader::failure() const {
  if (!input_) return fail(input_.error());
  const std::string cause = printable(trim(text_or_empty(archive_error_string(handle_))));
  return fail(archive_errno(handle_) == ENOMEM ? ENOMEM : kDamaged, "{}",
              cause.empty() ? "it is damaged or truncated" : cause);
}

la_ssize_t LibarchiveReader::feed(archive* /*handle*/, void* self, const void** buffer) {
  auto& reader = *static_cast<LibarchiveReader*>(self);
  if (std::exchange(reader.moved_, false)) {
    reader.in_ = &reader.file_stream_.emplace(reader.file_.descriptor,
                                              reader.file_.start + reader.sought_, *reader.meter_);
  }
  const auto bytes = reader.in_->take(UINT64_MAX);
  if (!bytes) {
    reader.input_ = fail(bytes.error());
    return ARCHIVE_FATAL;
  }
  *buffer = bytes->data();
  return static_cast<la_ssize_t>(bytes->size());
}

la_int64_t LibarchiveReader::seek(archive* /*handle*/, void* self, la_int64_t offset, int whence) {
  auto& reader = *static_cast<LibarchiveReader*>(self);
  const auto size = static_cast<int64_t>(reader.file_.size);
  const auto here =
      static_cast<int64_t>(reader.sought_ + (reader.moved_ ? 0 : reader.in_->taken()));
  const int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? here : size;
  if (offset < -from || offset > size - from) return ARCHIVE_FATAL;
  reader.sought_ = from + offset;
  reader.moved_ = true;
  return from + offset;
}

}  // namespace packfs
