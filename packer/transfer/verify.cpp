#include "packer/transfer/verify.h"

#include <algorithm>

#include "index/tree/path_finder.h"
#include "packer/reading/fixed_tree.h"
#include "packer/transfer/item_comparison.h"
#include "packer/transfer/upload_check.h"

namespace packfs {
namespace {

// A difference is held back, since the name may come again, until there are this many.
constexpr size_t kMostHeldDifferences = 100'000;

class Verifier {
 public:
  Verifier(Volume& volume, const View& view, Source& source, const VerifyOptions& options,
           const Progress& progress, const Complaint& complain, VerifyReport& report)
      : volume_(volume),
        state_(view.sources().state),
        copy_(volume, view),
        tree_(copy_.tree()),
        source_(source),
        options_(options),
        progress_(progress),
        complain_(complain),
        report_(report) {}

  Status run() {
    TRY(start_upload_check());
    Status compared = compare_all();
    note_failed_removals(/*wait=*/true);
    TRY(tell_differences());
    return compared;
  }

 private:
  Status start_upload_check() {
    WritableVolume* writable = as_writable(volume_);
    if (options_.remove_from == nullptr || writable == nullptr || volume_.url().empty()) return {};
    const Status sound = upload_check_.emplace(*writable).check_metadata(progress_);
    if (sound) return {};
    return fail(sound.error().code, "{}; nothing was removed", sound.error().message);
  }

  void note_failed_removals(bool wait) {
    if (options_.remove_from == nullptr) return;
    for (const auto& [path, failure] : options_.remove_from->failed_removals(wait)) {
      --report_.removed;
      differences_[path] = failure;
    }
  }

  Status compare_all() {
    while (auto item = TRY(source_.next())) {
      const std::string path = item->path;
      Status same = admit(*item, options_.into);
      if (same) same = compare(*item);
      if (same && !S_ISDIR(item->mode)) ++report_.verified;
      if (same && options_.remove_from != nullptr) same = remove(*item);
      if (same.failed_with(ECANCELED)) return same;
      if (same) differences_.erase(path);
      if (!same) differences_[path] = same.error().message;
      note_failed_removals(/*wait=*/false);
      if (differences_.size() >= kMostHeldDifferences) TRY(tell_differences());
      TRY(count(kTarBlockBytes));
    }
    return {};
  }

  Status tell_differences() {
    for (const auto& [path, cause] : std::exchange(differences_, {})) {
      ++report_.failed;
      TRY(complain_(path, cause));
    }
    return {};
  }

  Status count(uint64_t bytes) {
    seen_bytes_ += bytes;
    return progress_("verifying", seen_bytes_, expected_total(source_, seen_bytes_));
  }

  static Failure differs(std::string_view what) {
    return fail(EINVAL, "its copy differs in {}", what);
  }

  Status compare(Item& item) {
    const auto inode = TRY(lookup_.find(tree_, item.path));
    if (!S_ISDIR(item.mode)) ++(inode ? report_.found : report_.missing);
    if (!inode) return fail(ENOENT, "{}", kNotInStore);
    if (item.link_to) {
      const auto first = tree_.resolve(*item.link_to);
      if (first.failed_with(ENOENT) || TRY(first).ino != inode->ino) return differs("hard links");
      // Each name that goes must have been compared itself: the bytes may have changed since.
      if (options_.remove_from == nullptr) return {};
    }
    if ((item.mode & S_IFMT) != (inode->mode & S_IFMT)) return differs("type");
    if (inode->is_file()) TRY(compare_bytes(item, *inode));
    if (!inode->is_directory() && !seems_same_file(item, *inode)) {
      return differs(item.mtime != inode->mtime ? "mtime" : "its target");
    }
    const std::string_view attribute = TRY(differing_attribute(tree_, item, *inode));
    return attribute.empty() ? Status() : differs(attribute);
  }

  Status compare_bytes(Item& item, const Inode& inode) {
    for (uint64_t end = 0;;) {
      const Piece piece = TRY(source_.read());
      // What is a hole in the source may be zeros in the copy.
      for (const Extent& extent : TRY(tree_.extents(inode, end, piece.offset))) {
        const Extent within = extent.clipped(end, piece.offset);
        if (TRY(copy_.read(inode, within.offset, within.length)).find_first_not_of('\0') !=
            std::string::npos) {
          return differs("its bytes");
        }
      }
      item.size = end = piece.offset + piece.bytes.size();
      if (piece.bytes.empty()) return end == inode.size ? Status() : differs("size");
      if (end > inode.size) return differs("size");
      if (TRY(copy_.read(inode, piece.offset, piece.bytes.size())) != piece.bytes) {
        return differs("its bytes");
      }
      report_.bytes += piece.bytes.size();
      TRY(count(piece.bytes.size()));
    }
  }

  Status remove(const Item& item) {
    if (S_ISDIR(item.mode)) {
      options_.remove_from->let_go();
      return {};
    }
    const Inode then = *TRY(lookup_.find(tree_, item.path));
    if (upload_check_) TRY(upload_check_->check_file(*state_, then));
    // The copy that was compared may have been deleted or changed since, through a mount.
    {
      const View live = volume_.reader().view();
      const auto now = live.tree().resolve(item.path);
      if (!now || now->ino != then.ino || now->ctime != then.ctime) {
        return fail(EAGAIN, "its copy in the store changed meanwhile");
      }
    }
    if (!options_.dry_run) TRY(options_.remove_from->remove());
    ++report_.removed;
    return {};
  }

  Volume& volume_;
  const std::shared_ptr<const Table> state_;
  const FixedTree copy_;
  const Tree tree_;
  Source& source_;
  const VerifyOptions& options_;
  const Progress& progress_;
  const Complaint& complain_;
  VerifyReport& report_;
  std::optional<UploadCheck> upload_check_;
  Lookup lookup_;
  std::map<std::string, std::string> differences_;  // by path in the source
  uint64_t seen_bytes_ = 0;
};

}  // namespace

Status verify_tree(Volume& volume, Source& source, const VerifyOptions& options,
                   const Progress& progress, const Complaint& complain, VerifyReport& report) {
  View view = volume.reader().view();
  if (WritableVolume* writable = as_writable(volume)) {
    TRY(writable->committer().seal());
    const State::Pointer state = volume.state();
    view = View(state, {state});
    TRY(writable->flush(progress));
  }
  return Verifier(volume, view, source, options, progress, complain, report).run();
}

}  // namespace packfs
