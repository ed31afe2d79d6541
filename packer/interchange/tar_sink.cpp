// Writes a pax tar through libarchive.

#include <fcntl.h>

#include <algorithm>

#include "base/text.h"
#include "index/tree/acl.h"
#include "packer/interchange/libarchive.h"
#include "packer/interchange/sink.h"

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

void add_acl(archive_entry* entry, int type, std::string_view xattr) {
  Decoder in(xattr);
  in.fixed(4);
  while (!in.rest().empty()) {
    const auto* tag = std::ranges::find(kAclTags, in.fixed(2), &AclTag::in_xattr);
    const auto rights = static_cast<int>(in.fixed(2));
    const auto id = static_cast<int>(in.fixed(4));
    if (tag == kAclTags.end()) continue;
    archive_entry_acl_add_entry(entry, type, rights, tag->in_archive, id, nullptr);
  }
}

void describe(archive_entry* entry, const Item& item, const Body& body) {
  archive_entry_copy_pathname(entry, item.path.empty() ? "." : item.path.c_str());
  archive_entry_set_mode(entry, item.mode);
  archive_entry_set_uid(entry, item.uid);
  archive_entry_set_gid(entry, item.gid);
  archive_entry_set_atime(entry, item.atime.seconds, item.atime.nanos);
  archive_entry_set_mtime(entry, item.mtime.seconds, item.mtime.nanos);
  archive_entry_set_size(entry, item.link_to ? 0 : static_cast<int64_t>(item.size));
  if (item.link_to) return archive_entry_copy_hardlink(entry, item.link_to->c_str());
  if (S_ISLNK(item.mode)) archive_entry_copy_symlink(entry, item.target.c_str());
  archive_entry_set_rdev(entry, item.device);
  for (const auto& [name, value] : item.xattrs) {
    if (name == kAccessAcl) {
      add_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, value);
    } else if (name == kDefaultAcl) {
      add_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, value);
    } else {
      archive_entry_xattr_add_entry(entry, name.c_str(), value.data(), value.size());
    }
  }
  // libarchive drops a map that shows no hole.
  if (body.data.empty() && item.size > 0) archive_entry_sparse_add_entry(entry, item.size, 0);
  for (const Body::Range& range : body.data) {
    archive_entry_sparse_add_entry(entry, range.from, range.until - range.from);
  }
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
    TRY(check(archive_write_set_format_pax(handle_)));
    TRY(check(archive_write_set_format_option(handle_, "pax", "xattrheader", "SCHILY")));
    TRY(check(archive_write_set_bytes_per_block(handle_, 0)));
    return check(archive_write_open(handle_, this, nullptr, emit, nullptr));
  }

  Status add(const Item& item, const Body& body) override {
    if (S_ISSOCK(item.mode)) {
      losses_.add("sockets", item.path);
      return {};
    }
    const NameLocale locale(true);
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    describe(entry.get(), item, body);
    const int code = archive_write_header(handle_, entry.get());
    // It warns of a name that is not UTF-8, which it writes as it is.
    if (code != ARCHIVE_WARN || !written_) TRY(check(code));
    if (S_ISREG(item.mode) && !item.link_to) {
      owed_bytes_ = body.data.empty() ? 0 : body.data.back().until;
      TRY(body.copy({0, item.size}, [&](std::string_view bytes) {
        owed_bytes_ -= std::min(owed_bytes_, bytes.size());
        const auto taken = archive_write_data(handle_, bytes.data(), bytes.size());
        return check(taken < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
      }));
    }
    return check(archive_write_finish_entry(handle_));
  }

  Status finish(bool /*whole*/) override {
    finished_ = true;
    TRY(check(archive_write_close(handle_)));
    TRY(output_.flush());
    return file_.publish();
  }

 private:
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
  uint64_t owed_bytes_ = 0;  // up to the current member's last data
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
