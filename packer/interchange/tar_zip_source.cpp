// Reads tars and zips through libarchive.

#include <fcntl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "index/tree/acl.h"
#include "packer/interchange/accounts.h"
#include "packer/interchange/archive_source.h"
#include "packer/interchange/codecs.h"
#include "packer/interchange/libarchive.h"
#include "packer/interchange/output.h"

namespace packfs {
namespace {

constexpr uint64_t kFeedBytes = 256 * kKiB;
// libarchive holds all of a header in memory, with its map of holes.
constexpr uint64_t kMaxHeaderBytes = 8 * kMiB;
constexpr int64_t kTarBlockBytes = 512;

// A libarchive reader that is fed from a Stream.
class Reader {
 public:
  Reader() = default;
  Reader(const Reader&) = delete;
  ~Reader() { archive_read_free(handle_); }

  archive* get() const { return handle_; }

  Status open(Stream& in) {
    in_ = &in;
    archive_read_set_read_callback(handle_, feed);
    archive_read_set_callback_data(handle_, this);
    if (archive_read_open1(handle_) != ARCHIVE_OK) return failure();
    return {};
  }

  // For a format that seeks. `file` and `meter` must outlive it.
  Status open(int file, int64_t start, int64_t size, Meter& meter) {
    seekable_ = {file, start, size, &meter};
    archive_read_set_seek_callback(handle_, seek);
    return open(file_stream_.emplace(file, start, meter));
  }

  void allow(uint64_t bytes) { allowed_ = bytes; }
  bool input_failed() const { return !input_; }

  Failure failure() const {
    if (!input_) return fail(input_.error());
    const std::string cause = printable(trim(text_or_empty(archive_error_string(handle_))));
    return fail(kDamaged, "{}", cause.empty() ? "it is damaged or truncated" : cause);
  }

 private:
  struct Seekable {
    int file;
    int64_t start, size;
    Meter* meter;
    int64_t sought = 0;
    // The stream follows at the next read: after a seek that fails, its buffer is still in use.
    bool moved = false;
  };

  static la_ssize_t feed(archive* /*handle*/, void* self, const void** buffer) {
    Reader& reader = *static_cast<Reader*>(self);
    if (Seekable& file = reader.seekable_; std::exchange(file.moved, false)) {
      reader.in_ = &reader.file_stream_.emplace(file.file, file.start + file.sought, *file.meter);
    }
    const auto bytes = reader.allowed_ > 0 ? reader.in_->take(std::min(kFeedBytes, reader.allowed_))
                                           : fail(kDamaged, "a header is absurdly long");
    if (!bytes) {
      reader.input_ = fail(bytes.error());
      return ARCHIVE_FATAL;
    }
    reader.allowed_ -= bytes->size();
    *buffer = bytes->data();
    return static_cast<la_ssize_t>(bytes->size());
  }

  static la_int64_t seek(archive* /*handle*/, void* self, la_int64_t offset, int whence) {
    Reader& reader = *static_cast<Reader*>(self);
    Seekable& file = reader.seekable_;
    const int64_t here = file.sought + (file.moved ? 0 : static_cast<int64_t>(reader.in_->taken()));
    const int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? here : file.size;
    if (offset < -from || offset > file.size - from) return ARCHIVE_FATAL;
    file.sought = from + offset;
    file.moved = true;
    return file.sought;
  }

  archive* handle_ = archive_read_new();
  Stream* in_ = nullptr;
  Status input_;
  uint64_t allowed_ = UINT64_MAX;
  Seekable seekable_{};
  std::optional<FileStream> file_stream_;
};

// Undoes whatever compression libarchive finds. As a stage of its own it can be metered.
class Uncompressed final : public Stream {
 public:
  explicit Uncompressed(Meter& meter) : meter_(meter) {}

  Status open(Stream& stored) {
    for (const auto support : {archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                               archive_read_support_filter_lzma, archive_read_support_filter_lzip,
                               archive_read_support_filter_zstd, archive_read_support_filter_lz4,
                               archive_read_support_filter_compress}) {
      // Anything less means that it would run a program.
      if (support(reader_.get()) != ARCHIVE_OK) return fail(ENOTSUP, "libarchive lacks a codec");
    }
    archive_read_support_format_raw(reader_.get());
    TRY(reader_.open(stored));
    archive_entry* entry = nullptr;
    if (archive_read_next_header(reader_.get(), &entry) != ARCHIVE_OK) return reader_.failure();
    return {};
  }

 private:
  Result<std::string_view> fill() override {
    const void* bytes = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int code = archive_read_data_block(reader_.get(), &bytes, &size, &offset);
    if (code == ARCHIVE_EOF) return std::string_view();
    if (code != ARCHIVE_OK) return reader_.failure();
    if (archive_filter_count(reader_.get()) > 1) TRY(meter_.count_given(size));
    return std::string_view(static_cast<const char*>(bytes), size);
  }

  Meter& meter_;
  Reader reader_;
};

// A zip is read from its end, where the modes and links are.
Result<Descriptor> spool(Stream& pipe) {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr ? variable : "/var/tmp";
  Descriptor file(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!file) return fail_errno("keep a copy of the zip in", folder);
  while (!TRY(pipe.at_end())) {
    TRY(write_all(file.get(), TRY(pipe.take(kFeedBytes)), "a copy of the zip in " + folder));
  }
  return file;
}

// libarchive does not say which system made an entry, but those from Unix have an owner or atime.
bool is_bare(archive_entry* entry) {
  return archive_entry_uid(entry) == 0 && archive_entry_gid(entry) == 0 &&
         archive_entry_atime(entry) == 0;
}

Result<std::string> zip_name(archive_entry* entry) {
  std::string name = text_or_empty(archive_entry_pathname(entry));
  if (!is_bare(entry)) return name;
  if (!is_utf8(name)) name = TRY(to_utf8(name, "CP437"));
  // libarchive may have put a slash after a folder's name.
  if (name.find('/') >= name.size() - 1) std::ranges::replace(name, '\\', '/');
  return name;
}

Time time_of(int64_t seconds, int64_t nanos) { return {seconds, static_cast<uint32_t>(nanos)}; }

void copy_xattrs(archive_entry* entry, Item& item) {
  std::map<std::string, std::string> found;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    found[name] = size == 0 ? "" : std::string(static_cast<const char*>(value), size);
  }
  // libarchive leaves the escapes in a name, but of its own tars it also gives the name without.
  for (const auto& [key, bytes] : found) item.xattrs[unescape(key).value_or(key)] = bytes;
  for (const auto& xattr : found) {
    const auto once = unescape(xattr.first);
    const auto twice = once && found.contains(*once) ? unescape(*once) : std::nullopt;
    if (twice && !found.contains(*twice)) item.xattrs.erase(*twice);
  }
}

class TarZipSource final : public ArchiveSource {
 public:
  TarZipSource(ArchiveFile file, std::unique_ptr<Meter> counter, std::unique_ptr<Stream> bytes)
      : ArchiveSource(std::move(file), std::move(counter)),
        stored_(std::move(bytes)),
        plain_(meter()) {}

  Status open(std::optional<uint64_t> start, uint64_t size) {
    const std::string_view first = TRY(stored_->peek());
    // The reader that seeks does not know a zip of no files.
    if (first.starts_with("PK\5\6")) {
      is_zip_ = true;
      archive_read_support_format_zip_streamable(reader_.emplace().get());
      return reader_->open(*stored_);
    }
    if (first.starts_with("PK\3\4")) {
      if (!start) spooled_ = TRY(spool(*stored_));
      Status opened = start ? open_zip(descriptor(), *start, size)
                            : open_zip(spooled_.get(), 0, stored_->taken());
      if (opened || reader_->input_failed()) return opened;
      return fail(kDamaged, "it is truncated: the list of files that ends a zip is missing");
    }
    // libarchive does not check gzip's checksum.
    if (first.starts_with("\x1f\x8b")) gunzipped_ = decode_stream(Codec::kGzip, *stored_, meter());
    TRY(plain_.open(gunzipped_ ? *gunzipped_ : *stored_));
    archive_read_support_format_tar(reader_.emplace().get());
    archive_read_set_format_option(reader_->get(), "tar", "read_concatenated_archives", "1");
    Status opened = reader_->open(plain_);
    if (opened || reader_->input_failed()) return opened;
    // A zip may follow a program that extracts it.
    if (start && open_zip(descriptor(), *start, size)) return {};
    return fail(ENOTSUP, "it is not a tar, a zip or a SequenceFile, or its start is damaged");
  }

 private:
  Status open_zip(int file, uint64_t start, uint64_t size) {
    is_zip_ = true;
    archive_read_support_format_zip_seekable(reader_.emplace().get());
    return reader_->open(file, static_cast<int64_t>(start), static_cast<int64_t>(size), meter());
  }

  Result<std::optional<Item>> next_item() override {
    has_body_ = false;
    if (afterthought_) return std::exchange(afterthought_, std::nullopt);
    // In the plain locale a tar's names fail to convert, and so come as the bytes that they are.
    const NameLocale locale(is_zip_);
    while (true) {
      TRY(fatal_);
      archive_entry* entry = nullptr;
      const int code = next_header(entry);
      if (code == ARCHIVE_EOF) return check_end();
      if (code == ARCHIVE_FATAL || code == ARCHIVE_RETRY) return reader_->failure();
      if (code != ARCHIVE_OK) {
        std::string cause = reader_->failure().value().message;
        if (is_zip_ || cause.find("can't be converted") == std::string::npos) {
          return problem_item(text_or_empty(archive_entry_pathname(entry)), std::move(cause));
        }
      }
      Item item = TRY(item_of(entry));
      // That is how tar stores a name that it was given twice.
      if (item.link_to == item.path) continue;
      has_body_ = S_ISREG(item.mode) && !item.link_to;
      size_ = item.size;
      end_ = 0;
      return item;
    }
  }

  int next_header(archive_entry*& entry) {
    if (started_ && !is_zip_ && archive_read_data_skip(reader_->get()) != ARCHIVE_OK) {
      return ARCHIVE_FATAL;
    }
    // A zip's first header brings the list of all its files.
    if (started_ || !is_zip_) reader_->allow(kMaxHeaderBytes);
    started_ = true;
    const int code = archive_read_next_header(reader_->get(), &entry);
    reader_->allow(UINT64_MAX);
    return code;
  }

  Result<std::optional<Item>> check_end() {
    archive* handle = reader_->get();
    if (reader_->input_failed()) return reader_->failure();
    const int64_t end_bytes =
        archive_filter_bytes(handle, 0) - archive_read_header_position(handle);
    if (is_zip_ || end_bytes >= kTarBlockBytes) return std::nullopt;
    return fail(kDamaged, "it is truncated: the mark that ends a tar is missing");
  }

  Result<Item> item_of(archive_entry* entry) {
    const std::string name =
        is_zip_ ? TRY(zip_name(entry)) : text_or_empty(archive_entry_pathname(entry));
    uint32_t type = archive_entry_filetype(entry);
    if (type == 0) type = S_IFREG;
    if (is_zip_ && name.ends_with('/')) type = S_IFDIR;
    Item item = item_named(name, type);
    if (!item.problem.empty()) return item;

    const auto uid = static_cast<uint64_t>(archive_entry_uid(entry));
    const auto gid = static_cast<uint64_t>(archive_entry_gid(entry));
    if (std::max(uid, gid) > UINT32_MAX) return problem_item(name, "its owner's number is absurd");
    if (archive_entry_size(entry) < 0) return problem_item(name, "its size is absurd");
    if (!is_zip_ || !is_bare(entry)) {
      item.uid = static_cast<uint32_t>(uid);
      item.gid = static_cast<uint32_t>(gid);
    }
    if (type == archive_entry_filetype(entry) || !is_zip_) {
      item.mode = type | archive_entry_perm(entry);
    }
    item.atime = item.mtime = time_of(archive_entry_mtime(entry), archive_entry_mtime_nsec(entry));
    if (archive_entry_atime(entry) != 0) {
      item.atime = time_of(archive_entry_atime(entry), archive_entry_atime_nsec(entry));
    }
    if (const char* first = archive_entry_hardlink(entry)) {
      const auto path = relative_path(first);
      if (!path) return problem_item(name, "it is a hard link to a name with '..'");
      item.link_to = *path;
      return item;
    }
    if (type == S_IFREG) item.size = archive_entry_size(entry);
    if (type == S_IFLNK) item.target = text_or_empty(archive_entry_symlink(entry));
    if (type == S_IFCHR || type == S_IFBLK) item.device = archive_entry_rdev(entry);
    copy_xattrs(entry, item);
    copy_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, std::string(kAccessAcl), item);
    copy_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, std::string(kDefaultAcl), item);
    // libarchive puts the owning group's rights where a mode has the mask.
    if (const auto access = item.xattrs.find(std::string(kAccessAcl));
        access != item.xattrs.end()) {
      const auto acl = Acl::parse(access->second);
      if (acl) item.mode = (item.mode & ~ACCESSPERMS) | acl->permissions();
    }
    return item;
  }

  void copy_acl(archive_entry* entry, int wanted, const std::string& xattr_name, Item& item) {
    if (item.xattrs.contains(xattr_name) || archive_entry_acl_reset(entry, wanted) == 0) return;
    std::map<std::pair<uint64_t, uint32_t>, int> sorted;
    int type = 0, rights = 0, tag = 0, number = 0;
    const char* name = nullptr;
    while (archive_entry_acl_next(entry, wanted, &type, &rights, &tag, &number, &name) == 0) {
      const auto* known = std::ranges::find(kAclTags, tag, &AclTag::in_archive);
      if (known == kAclTags.end()) continue;
      std::optional<uint32_t> id = UINT32_MAX;
      if (known->in_xattr == ACL_USER || known->in_xattr == ACL_GROUP) {
        id = number != -1                  ? number
             : known->in_xattr == ACL_USER ? accounts_.user(text_or_empty(name))
                                           : accounts_.group(text_or_empty(name));
      }
      if (id) {
        sorted[{known->in_xattr, *id}] = rights;
      } else {
        afterthought_ = problem_item(
            item.path, fmt::format("its ACL lost the entry for '{}', who is unknown on this system",
                                   printable(text_or_empty(name))));
      }
    }
    std::string& xattr = item.xattrs[xattr_name];
    put_fixed(xattr, POSIX_ACL_XATTR_VERSION, 4);
    for (const auto& [who, permissions] : sorted) {
      put_fixed(xattr, who.first, 2);
      put_fixed(xattr, permissions, 2);
      put_fixed(xattr, who.second, 4);
    }
  }

  Result<Piece> next_piece() override {
    TRY(fatal_);
    while (has_body_) {
      const void* bytes = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int code = archive_read_data_block(reader_->get(), &bytes, &size, &offset);
      if (code == ARCHIVE_EOF) break;
      if (code == ARCHIVE_FATAL) fatal_ = reader_->failure();
      if (code != ARCHIVE_OK) return reader_->failure();
      if (size == 0) continue;
      const auto start = static_cast<uint64_t>(offset);
      if (start < end_ || start > size_ || size > size_ - start) {
        return fail(kDamaged, "a file's bytes do not fit its size");
      }
      if (is_zip_) TRY(meter().count_given(size));
      end_ = start + size;
      return Piece{start, {static_cast<const char*>(bytes), size}};
    }
    has_body_ = false;
    if (is_zip_ && end_ != size_) return fail(kDamaged, "a file's bytes do not fit its size");
    return Piece{size_};
  }

  std::unique_ptr<Stream> stored_, gunzipped_;
  Uncompressed plain_;
  Descriptor spooled_;
  std::optional<Reader> reader_;
  bool is_zip_ = false;
  bool started_ = false;
  Status fatal_;
  Accounts accounts_;

  std::optional<Item> afterthought_;  // a problem with the current item that does not cost it all
  bool has_body_ = false;
  uint64_t size_ = 0;
  uint64_t end_ = 0;  // of the last piece
};

}  // namespace

OpenedSource open_tar_or_zip(ArchiveFile file, std::unique_ptr<Meter> meter,
                             std::unique_ptr<Stream> bytes) {
  const std::optional<uint64_t> start = file.start;
  const uint64_t size = file.size();
  auto source = std::make_unique<TarZipSource>(std::move(file), std::move(meter), std::move(bytes));
  TRY(source->open(start, size));
  return source;
}

}  // namespace packfs
