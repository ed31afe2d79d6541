// Writes a pax tar as GNU tar would. libarchive only compresses it: its own headers misstate times
// before 1970 and the names of xattrs.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "index/tree/acl.h"
#include "packer/format/tar_header.h"
#include "packer/interchange/acl_text.h"
#include "packer/interchange/libarchive_reader.h"
#include "packer/interchange/sink.h"
#include "packer/interchange/tar_fields.h"

namespace packfs {
namespace {

struct Compression {
  std::string_view suffix, short_for_tar;
  int (*add)(archive*);
};
const std::array<Compression, 5> kCompressions{{{".gz", ".tgz", archive_write_add_filter_gzip},
                                                {".bz2", ".tbz2", archive_write_add_filter_bzip2},
                                                {".xz", ".txz", archive_write_add_filter_xz},
                                                {".zst", ".tzst", archive_write_add_filter_zstd},
                                                {".lz4", ".tlz4", archive_write_add_filter_lz4}}};

std::string xattr_records(const Item& item) {
  std::string records;
  for (const auto& [name, value] : item.xattrs) {
    if (name == kAccessAcl || name == kDefaultAcl) {
      records += encode_pax_record(name == kAccessAcl ? "SCHILY.acl.access" : "SCHILY.acl.default",
                                   acl_to_text(value));
    } else {
      records += encode_pax_record("SCHILY.xattr." + escape_pax_key(name), value);
    }
  }
  return records;
}

// As in GNU's sparse format 1.0, where it precedes the data.
std::string map_of_holes(const Item& item, const Body& body) {
  std::string map = fmt::format("{}\n", body.data.size() + 1);
  for (const Body::Range& range : body.data) {
    map += fmt::format("{}\n{}\n", range.from, range.until - range.from);
  }
  map += fmt::format("{}\n0\n", item.size);
  return map.append(tar_padding(map.size()), '\0');
}

// GNU tar reads each range of a sparse file from a new block, so all but the last fill theirs.
Body in_whole_blocks(const Body& body, uint64_t size) {
  Body widened{.copy = body.copy};
  for (const Body::Range& range : body.data) {
    const uint64_t from = range.from - range.from % kTarBlockBytes;
    if (widened.data.empty() || widened.data.back().until < from) widened.data.push_back({from});
    widened.data.back().until = std::min(size, range.until + tar_padding(range.until));
  }
  return widened;
}

// All that precedes the `data_bytes` of an item.
std::string encode_headers(const Item& item, const Body& body, uint64_t data_bytes) {
  TarHeader header{.path = item.path.empty() ? "." : item.path,
                   .mode = item.mode,
                   .uid = item.uid,
                   .gid = item.gid,
                   .mtime_seconds = item.mtime.seconds,
                   .size = data_bytes,
                   .device = item.device,
                   .target = item.link_to.value_or(item.target),
                   .hard_link = item.link_to.has_value()};
  if (S_ISDIR(item.mode)) header.path += '/';
  std::string records = encode_pax_record("atime", format_pax_time(item.atime)) +
                        encode_pax_record("mtime", format_pax_time(item.mtime));
  if (item.link_to) return encode_tar_header(header, records);
  records += xattr_records(item);
  if (data_bytes == item.size) return encode_tar_header(header, records);

  records += encode_pax_record("GNU.sparse.major", "1") +
             encode_pax_record("GNU.sparse.minor", "0") +
             encode_pax_record("GNU.sparse.name", item.path) +
             encode_pax_record("GNU.sparse.realsize", std::to_string(item.size));
  // A reader that knows no holes must not take the map for the file.
  header.path = fmt::format("GNUSparseFile.0/{}", base_name(item.path).substr(0, 80));
  const std::string map = map_of_holes(item, body);
  header.size += map.size();
  return encode_tar_header(header, records) + map;
}

class TarSink final : public Sink {
 public:
  TarSink(Destination& file, Losses& losses)
      : file_(file),
        losses_(losses),
        output_(Descriptor(::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0)), file.path()) {}
  TarSink(const TarSink&) = delete;

  ~TarSink() override {
    if (!finished_) {
      // tar accepts an archive that stops between two members, but not one with this for a header.
      if (written_ && owed_bytes_ == 0) written_ = output_.write(std::string(1024, '!'));
      if (written_) written_ = output_.flush();
      written_ = fail(ECANCELED);
    }
    archive_write_free(handle_);
  }

  Status open() {
    for (const Compression& each : kCompressions) {
      const std::string name = lower_case(file_.path());
      // Anything but success would mean running a program.
      if (name.ends_with(each.suffix) || name.ends_with(each.short_for_tar)) {
        TRY(check(each.add(handle_)));
      }
    }
    TRY(check(archive_write_set_format_raw(handle_)));
    TRY(check(archive_write_set_bytes_per_block(handle_, 0)));
    TRY(check(archive_write_open(handle_, this, nullptr, emit, nullptr)));
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> whole(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_filetype(whole.get(), AE_IFREG);
    return check(archive_write_header(handle_, whole.get()));
  }

  Status add(const Item& item, const Body& body) override {
    if (S_ISSOCK(item.mode)) {
      losses_.add("sockets", item.path);
      return {};
    }
    const Body stored = item.link_to ? Body() : in_whole_blocks(body, item.size);
    for (const Body::Range& range : stored.data) owed_bytes_ += range.until - range.from;
    const uint64_t padding = tar_padding(owed_bytes_);
    TRY(write(encode_headers(item, stored, owed_bytes_)));
    for (const Body::Range& range : stored.data) {
      TRY(body.copy(range, [&](std::string_view bytes) {
        owed_bytes_ -= bytes.size();
        return write(bytes);
      }));
    }
    return write(std::string(padding, '\0'));
  }

  Status finish(bool /*whole*/) override {
    finished_ = true;
    TRY(write(std::string(2 * kTarBlockBytes, '\0')));
    TRY(check(archive_write_close(handle_)));
    TRY(output_.flush());
    return file_.publish();
  }

 private:
  Status write(std::string_view bytes) {
    if (bytes.empty()) return {};
    return check(archive_write_data(handle_, bytes.data(), bytes.size()) < 0 ? ARCHIVE_FATAL
                                                                             : ARCHIVE_OK);
  }

  static la_ssize_t emit(archive* /*handle*/, void* self, const void* bytes, size_t size) {
    TarSink& sink = *static_cast<TarSink*>(self);
    if (sink.written_) sink.written_ = sink.output_.write({static_cast<const char*>(bytes), size});
    return sink.written_ ? static_cast<la_ssize_t>(size) : ARCHIVE_FATAL;
  }

  Status check(int code) const {
    TRY(written_);
    if (code == ARCHIVE_OK) return {};
    return fail(EIO, "cannot write {}: {}", printable(file_.path()),
                printable(text_or_empty(archive_error_string(handle_))));
  }

  Destination& file_;
  Losses& losses_;
  Output output_;
  Status written_;
  archive* handle_ = archive_write_new();
  uint64_t owed_bytes_ = 0;  // of the current member's data
  bool finished_ = false;
};

}  // namespace

Result<std::unique_ptr<Sink>> tar_sink(Destination& file, Losses& losses) {
  auto sink = std::make_unique<TarSink>(file, losses);
  TRY(sink->open());
  return sink;
}

bool has_tar_suffix(std::string_view name) {
  return name.ends_with(".tar") || std::ranges::any_of(kCompressions, [&](const auto& each) {
           return name.ends_with(each.short_for_tar) ||
                  name.ends_with(".tar" + std::string(each.suffix));
         });
}

}  // namespace packfs
