#include "tools/client/edits.h"

#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <mutex>

#include "base/exceptions.h"
#include "packer/history/remove.h"
#include "packer/replication/open.h"
#include "tools/cli/arguments.h"
#include "tools/client/control_client.h"
#include "tools/client/target.h"

namespace packfs {
namespace {

// An edit goes to a daemon in a sealed file in memory. That has the encoded outline, with its
// length in front, and then the path and the bytes of each file.
struct Outline {
  struct File {
    uint64_t path_bytes = 0;
    uint64_t bytes = 0;
    Time mtime;
    PACKFS_FIELDS(path_bytes, bytes, mtime)
  };

  std::vector<std::string> removed;
  std::vector<File> files;
  PutOptions options;
  PACKFS_FIELDS(removed, files, options)
};

// What the daemon prints. Its exit status could not tell one error from another.
struct Verdict {
  int64_t code = 0;
  std::string message;
  PACKFS_FIELDS(code, message)
};

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_WRITE;

Status apply_edit(WritableVolume& volume, const TreeEdit& edit, const Progress& progress) {
  if (!edit.removed.empty())
    TRY(remove_paths(volume, edit.removed, /*ignore_missing=*/false, progress));
  return edit.files.empty() ? Status() : put_files(volume, edit.files, edit.options, progress);
}

Result<Descriptor> pack_edit(const TreeEdit& edit) {
  constexpr std::string_view kName = "memory for the daemon";
  Outline outline{{edit.removed.begin(), edit.removed.end()}, {}, edit.options};
  for (const FileToPut& file : edit.files)
    outline.files.push_back({file.path.size(), file.bytes.size(), file.mtime});
  Descriptor memory(memfd_create("packfs", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory) return fail_errno("make", kName);
  std::string waiting = encode(encode(outline));
  for (const FileToPut& file : edit.files) {
    waiting += file.path;
    if (waiting.size() + file.bytes.size() < kMiB) {
      waiting += file.bytes;
      continue;
    }
    TRY(write_all(memory.get(), waiting, kName));
    TRY(write_all(memory.get(), file.bytes, kName));
    waiting.clear();
  }
  TRY(write_all(memory.get(), waiting, kName));
  if (fcntl(memory.get(), F_ADD_SEALS, kSeals) != 0) return fail_errno("seal", kName);
  return memory;
}

Result<TreeEdit> unpack_edit(std::string_view packed) {
  Decoder in(packed);
  const Outline outline = TRY(decode<Outline>(in.bytes(in.varint())));
  TreeEdit edit{{outline.removed.begin(), outline.removed.end()}, {}, outline.options};
  for (const Outline::File& file : outline.files)
    edit.files.push_back({in.bytes(file.path_bytes), in.bytes(file.bytes), file.mtime});
  if (!in.finished()) return fail(EINVAL, "the edit is malformed");
  return edit;
}

// Hands the edit over only once a daemon asks for it.
class EditSender final : public Transcript {
 public:
  explicit EditSender(const TreeEdit& edit) : edit_(edit) {}

  int input() override {
    packed = pack_edit(edit_);
    return packed ? packed->get() : -1;
  }
  // Then the daemon stops waiting for it.
  bool interrupted() override { return !packed; }

  Result<Descriptor> packed;

 private:
  const TreeEdit& edit_;
};

// False if there is no daemon.
Result<bool> edit_in_daemon(const std::string& store, const TreeEdit& edit) {
  EditSender sender(edit);
  const auto status =
      TRY(run_in_daemon(store, encode(Arguments{std::string(kEditRequest)}), sender));
  if (!status) return false;
  TRY(std::move(sender.packed));
  if (*status != 0) return fail(EACCES, "{}", sender.complaint);
  const Verdict verdict = TRY(decode<Verdict>(sender.text));
  if (verdict.code != 0) return fail(Error{static_cast<int>(verdict.code), verdict.message});
  return true;
}

// Holds a store's lock for one edit, and keeps a child that is forked meanwhile from holding it
// too.
class Turn {
 public:
  Turn() {
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); },
                       [] {
                         for (; !held_.empty(); held_.pop_back()) close(held_.back());
                         mutex_.unlock();
                       });
  }
  Turn(const Turn&) = delete;
  ~Turn() {
    if (!lock_) return;
    // For a child that was forked while it waited.
    flock(lock_->descriptor(), LOCK_UN);
    const std::lock_guard guard(mutex_);
    std::erase(held_, lock_->descriptor());
  }

  Result<StoreLock> take(const StoreDirectory& directory) {
    lock_ = TRY(directory.lock("a program that uses libpackfs"));
    lock_->announce_closing();
    const std::lock_guard guard(mutex_);
    held_.push_back(lock_->descriptor());
    return *lock_;
  }

 private:
  static inline std::mutex mutex_;
  static inline std::vector<int> held_;
  std::optional<StoreLock> lock_;
};

Status edit_here(const std::string& store, const TreeEdit& edit, Keyring& keys, bool create) {
  Turn turn;
  const auto volume = TRY(open_writer(
      store,
      {.keys = &keys, .create = create, .holder = "libpackfs", .get_lock = [&](auto& directory) {
         return turn.take(directory);
       }}));
  const Status edited = catching([&] { return apply_edit(*volume, edit, no_progress); });
  const Status closed = volume->close();
  return edited ? closed : edited;
}

}  // namespace

Status edit_store(const std::string& target, const TreeEdit& edit, Keyring& keys, bool create) {
  for (bool last_try = false;; last_try = true) {
    const std::string store = TRY(store_of(target));
    if (TRY(edit_in_daemon(store, edit))) return {};
    // It may have been mounted just now.
    Status edited = edit_here(store, edit, keys, create);
    if (last_try || !edited.failed_with(EBUSY)) return edited;
  }
}

Result<int> serve_edit(WritableVolume& volume, Console& console) {
  const int memory = console.input();
  const int seals = fcntl(memory, F_GET_SEALS);
  if (seals < 0 || (seals & kSeals) != kSeals) return fail(EINVAL, "the edit did not arrive");
  const auto size = static_cast<size_t>(lseek(memory, 0, SEEK_END));
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, memory, 0);
  if (start == MAP_FAILED) return fail_errno("map", "the edit");
  const std::shared_ptr<void> mapping(start, [size](void* mapped) { munmap(mapped, size); });

  const Progress progress = [&, calls = 0U](auto...) mutable -> Status {
    if (++calls % 16 != 0 || !console.interrupted()) return {};
    return fail(ECANCELED, "the store is being unmounted");
  };
  Status done = apply_edit(volume, TRY(unpack_edit({static_cast<char*>(start), size})), progress);
  if (done) done = volume.replication().flush(progress);
  TRY(console.print(encode(done ? Verdict() : Verdict{done.error().code, done.error().message})));
  return 0;
}

}  // namespace packfs
