// The C interface. It only translates.

#include "tools/library/packfs.h"

#include <cstring>
#include <deque>

#include "base/exceptions.h"
#include "base/logging.h"
#include "packer/history/feed.h"
#include "packer/reading/scan.h"
#include "tools/client/target.h"
#include "tools/library/open_store.h"

using namespace packfs;

struct packfs_store : OpenStore {};

struct packfs_scan {
  std::shared_ptr<const ShownState> state;
  std::unique_ptr<Scan> scan;
  ScannedFiles batch;
  std::vector<packfs_file> files;
};

namespace {

thread_local std::string last_error;

int answer(const std::function<Status()>& work) {
  Status done = catching(work);
  if (done) return 0;
  last_error = std::move(done.error().message);
  const int code = done.error().code;
  return code < 0 ? -EINVAL : code == kDamaged || code == kUploadAgain ? -EIO : -code;
}

template <class... Pointers>
Status require(const Pointers*... pointers) {
  if (((pointers != nullptr) && ...)) return {};
  return fail(EINVAL, "an argument is NULL");
}

Status check_flags(uint64_t flags, uint64_t known) {
  if ((flags & ~known) == 0) return {};
  return fail(EINVAL, "libpackfs {} does not know the flags {:#x}", PACKFS_VERSION, flags & ~known);
}

// Those of an older program are filled up with zeros. A newer one may set only what is known here.
template <class Options>
Result<Options> options_at(const Options* given) {
  constexpr size_t kMostBytes = 4096;
  Options options{};
  if (given == nullptr) return options;
  if (given->size < sizeof given->size || given->size > kMostBytes)
    return fail(EINVAL, "set the `size` of the options to their sizeof");
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->size);
  if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos)
    return fail(EINVAL, "libpackfs {} does not know one of the options", PACKFS_VERSION);
  bytes.copy(reinterpret_cast<char*>(&options), sizeof options);
  return options;
}

std::optional<std::string> text_at(const char* text) {
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

Result<PathFilter> filter_of(const char* path, const char* const* include,
                             const char* const* exclude) {
  PathFilter filter{TRY(path_in_tree(path))};
  while (include != nullptr && *include != nullptr) filter.includes.emplace_back(*include++);
  while (exclude != nullptr && *exclude != nullptr) filter.excludes.emplace_back(*exclude++);
  return filter;
}

packfs_time time_for_c(Time time) { return {time.seconds, time.nanos}; }

packfs_status status_of(const Inode& inode) {
  return {inode.ino,
          inode.size,
          inode.mode,
          inode.links,
          inode.uid,
          inode.gid,
          time_for_c(inode.atime),
          time_for_c(inode.mtime),
          time_for_c(inode.ctime)};
}

// `cleaned` keeps the path, if it cannot be taken as it is.
Result<FileToPut> file_to_put(const packfs_file& file, Time now, std::deque<std::string>& cleaned) {
  TRY(require(file.path, file.size > 0 ? file.data : ""));
  std::string_view path = file.path;
  const bool is_directory = path.ends_with('/');
  if (path.starts_with('/') || path.starts_with('.') || path.find("/.") != std::string_view::npos ||
      path.find("//") != std::string_view::npos) {
    std::string& clean = cleaned.emplace_back(TRY(path_in_tree(path)));
    path = is_directory ? clean += '/' : clean;
  }
  if (path.empty() || (is_directory && file.size > 0))
    return fail(EISDIR, "'{}' is a directory, which has no bytes", printable(file.path));
  if (file.mtime.nanos < 0 || file.mtime.nanos >= 1'000'000'000)
    return fail(EINVAL, "the time of '{}' has {} nanoseconds", printable(path), file.mtime.nanos);
  const Time mtime{file.mtime.seconds, static_cast<uint32_t>(file.mtime.nanos)};
  return FileToPut{
      path, {static_cast<const char*>(file.data), file.size}, mtime == Time() ? now : mtime};
}

}  // namespace

const char* packfs_version() { return PACKFS_VERSION; }

const char* packfs_error() { return last_error.c_str(); }

int packfs_open(const char* target, const packfs_open_options* options, packfs_store** store) {
  return answer([&]() -> Status {
    static std::once_flag quietened;
    std::call_once(quietened, set_log_level, LogLevel::kWarning);
    TRY(require(target, store));
    const packfs_open_options given = TRY(options_at(options));
    TRY(check_flags(given.flags, PACKFS_WRITE));
    auto opened = std::make_unique<packfs_store>();
    TRY(opened->open(target, {given.flags == PACKFS_WRITE, text_at(given.as_of),
                              text_at(given.identity), text_at(given.passphrase)}));
    *store = opened.release();
    return {};
  });
}

void packfs_close(packfs_store* store) { delete store; }

int packfs_position(packfs_store* store, char position[PACKFS_POSITION_SIZE]) {
  return answer([&]() -> Status {
    TRY(require(store, position));
    position[TRY(store->shown())->position.copy(position, PACKFS_POSITION_SIZE - 1)] = '\0';
    return {};
  });
}

int packfs_stat(packfs_store* store, const char* path, uint64_t flags, packfs_status* status) {
  return answer([&]() -> Status {
    TRY(require(store, path, status));
    TRY(check_flags(flags, PACKFS_NO_FOLLOW));
    const auto shown = TRY(store->shown());
    *status = status_of(TRY(shown->tree.find(path, flags != PACKFS_NO_FOLLOW)).inode);
    return {};
  });
}

int packfs_list(packfs_store* store, const char* path,
                int (*visit)(void*, const char*, const packfs_status*), void* context) {
  return answer([&]() -> Status {
    TRY(require(store, path, visit != nullptr ? "" : nullptr));
    const auto shown = TRY(store->shown());
    const Inode directory = TRY(shown->tree.find(path, /*follow_last=*/true)).inode;
    if (!directory.is_directory()) return fail(ENOTDIR, "'{}' is not a directory", printable(path));
    std::string name;
    return shown->tree.lister().list(directory.ino, 0, [&](const Listed& entry) {
      const packfs_status status = status_of(entry.inode);
      return visit(context, name.assign(entry.name).c_str(), &status) == 0;
    });
  });
}

int packfs_read(packfs_store* store, const char* path, uint64_t offset, uint64_t most, void** data,
                size_t* size) {
  return answer([&]() -> Status {
    TRY(require(store, path, data, size));
    const auto shown = TRY(store->shown());
    const Inode file = TRY(shown->tree.find(path, /*follow_last=*/true)).inode;
    if (file.is_directory()) return fail(EISDIR, "'{}' is a directory", printable(path));
    if (!file.is_file()) return fail(EINVAL, "'{}' is a special file", printable(path));
    const uint64_t from = std::min(offset, file.size);
    const uint64_t count = std::min(most, file.size - from);
    auto bytes = std::make_unique_for_overwrite<char[]>(count);
    char* end = bytes.get();
    TRY(shown->tree.copy(file, from, from + count, [&](std::string_view piece) {
      end += piece.copy(end, piece.size());
      return Status();
    }));
    *size = count;
    *data = bytes.release();
    return {};
  });
}

void packfs_free(void* data) { delete[] static_cast<char*>(data); }

int packfs_scan_open(packfs_store* store, const char* path, const packfs_scan_options* options,
                     packfs_scan** scan) {
  return answer([&]() -> Status {
    TRY(require(store, path, scan));
    const packfs_scan_options given = TRY(options_at(options));
    TRY(check_flags(given.flags, PACKFS_SHUFFLE));
    ScanOptions wanted{.shard = given.shard, .shards = std::max<uint64_t>(given.shards, 1)};
    wanted.selection.filter = TRY(filter_of(path, given.include, given.exclude));
    if (given.flags == PACKFS_SHUFFLE) wanted.seed = given.seed;
    if (given.window_bytes > 0) wanted.window_bytes = given.window_bytes;
    auto opened = std::make_unique<packfs_scan>();
    opened->state = TRY(store->shown());
    opened->scan = TRY(Scan::start(opened->state->tree, std::move(wanted)));
    *scan = opened.release();
    return {};
  });
}

int packfs_scan_next(packfs_scan* scan, const packfs_file** files, size_t* count) {
  return answer([&]() -> Status {
    TRY(require(scan, files, count));
    const ScannedFiles& batch = scan->batch = TRY(scan->scan->next());
    scan->files.clear();
    for (const ScannedFiles::File& file : batch.files) {
      scan->files.push_back({&batch.paths[file.path_start], &batch.bytes[file.start], file.size,
                             time_for_c(file.mtime)});
    }
    *files = scan->files.data();
    *count = scan->files.size();
    return {};
  });
}

void packfs_scan_close(packfs_scan* scan) { delete scan; }

int packfs_put(packfs_store* store, const packfs_file* files, size_t count, uint64_t flags) {
  return answer([&]() -> Status {
    TRY(count > 0 ? require(store, files) : require(store));
    TRY(check_flags(flags, PACKFS_NO_REPLACE));
    TreeEdit edit{.options = {geteuid(), getegid(), flags != PACKFS_NO_REPLACE}};
    std::deque<std::string> cleaned;
    const Time now = system_time();
    edit.files.reserve(count);
    for (const packfs_file& file : std::span(files, count))
      edit.files.push_back(TRY(file_to_put(file, now, cleaned)));
    return store->edit(edit);
  });
}

int packfs_remove(packfs_store* store, const char* const* paths, size_t count) {
  return answer([&]() -> Status {
    TRY(count > 0 ? require(store, paths) : require(store));
    TreeEdit edit;
    for (const char* path : std::span(paths, count)) {
      TRY(require(path));
      if (edit.removed.insert(TRY(path_in_tree(path))).first->empty())
        return fail(EINVAL, "'{}' is the whole tree; name what is in it", printable(path));
    }
    return store->edit(edit);
  });
}

int packfs_changes(packfs_store* store, const char* path, const packfs_feed_options* options,
                   int (*visit)(void*, const packfs_change*), void* context) {
  return answer([&]() -> Status {
    TRY(require(store, path, visit != nullptr ? "" : nullptr));
    const packfs_feed_options given = TRY(options_at(options));
    const auto shown = TRY(store->shown());
    FeedQuery query{.until = shown->commit};
    query.filter = TRY(filter_of(path, given.include, given.exclude));
    if (given.since != nullptr)
      query.after = TRY(commit_named(*shown->volume, given.since, /*as_start=*/true));
    const auto read =
        read_feed(*shown->volume, query, [&](const Commit& commit, const Event& event) {
          const packfs_change change{commit.number,      time_for_c(commit.time),
                                     event.kind_name(),  event.type_name(),
                                     event.path.c_str(), event.from.c_str()};
          return visit(context, &change) == 0 ? Status() : fail(ECANCELED);
        });
    if (!read.failed_with(ECANCELED)) TRY(read);
    return {};
  });
}
