#include "packer/interchange/directory_source.h"

#include <fcntl.h>

#include <csignal>

#include "index/tree/tree.h"

namespace packfs {
namespace {

// A larger directory is sorted a part at a time.
constexpr size_t kMostNames = 200'000;
// After so many in a row whose bytes nobody asked for, none are read ahead.
constexpr uint64_t kMostUnreadFiles = 4;

}  // namespace

Result<std::unique_ptr<DirectorySource>> DirectorySource::open(const std::string& path,
                                                               WalkOptions options) {
  std::unique_ptr<DirectorySource> source(new DirectorySource(std::move(options)));
  source->file_ = TRY(SourceFile::examine_top(path, source->options_.names_only));
  source->ahead_.put_first(TRY(enter_directory(source->step_, source->file_, source->options_)));
  source->top_ = source->file_.take_item("");
  return source;
}

Result<std::optional<Item>> DirectorySource::next() {
  first_of_links_ = false;
  if (top_) return std::exchange(top_, std::nullopt);
  file_.take_descriptor();
  while (true) {
    if (names_taken_ < step_.names.size()) {
      ++names_taken_;
      ++items_;
      auto item = step_.kind == WalkStep::kEnter ? take_directory() : take_file();
      if (!item) return std::optional(Item{.path = path(), .problem = item.error().message});
      if (*item) return item;
      continue;
    }
    auto step = ahead_.take();
    if (!step) return std::optional<Item>();
    step_ = std::move(*step);
    names_taken_ = 0;
    if (step_.kind == WalkStep::kLeave) leave();
    if (const Status listed = step_.kind == WalkStep::kList ? list_more() : Status(); !listed) {
      return std::optional(Item{.path = step_.directory->path, .problem = listed.error().message});
    }
  }
}

std::string DirectorySource::path() const { return join_path(step_.directory->path, name().name); }

Status DirectorySource::list_more() {
  Status listed = list_names(*step_.directory, kMostNames);
  ahead_.put_first(steps_for_names(step_.directory, options_));
  return listed;
}

void DirectorySource::leave() {
  const OpenDirectory& left = *step_.entered;
  if (!left.may_go || !left.lost_entry) return;
  // It fails for one that is not empty, which is to stay.
  const std::string left_name(base_name(left.path));
  if (unlinkat(step_.directory->descriptor(), left_name.c_str(), AT_REMOVEDIR) == 0) {
    step_.directory->lost_entry = true;
  }
}

Result<SourceFile> DirectorySource::examine_now() {
  return ahead_.pace().timed(
      [&] { return SourceFile::examine(step_.directory->descriptor(), name(), ahead_.depth()); });
}

Result<std::optional<Item>> DirectorySource::take_directory() {
  if (step_.entered) {
    file_ = std::move(step_.examined.front());
  } else {
    file_ = TRY(examine_now());
    ahead_.put_first(TRY(enter_directory(step_, file_, options_)));
  }
  if (!step_.entered) {
    shunned_.push_back(path());
    return std::optional<Item>();
  }
  Item item = file_.take_item(path());
  item.unlisted = step_.entered->passed_over;
  return std::optional(std::move(item));
}

Result<std::optional<Item>> DirectorySource::take_file() {
  SourceFile* early =
      names_taken_ <= step_.examined.size() ? &step_.examined[names_taken_ - 1] : nullptr;
  // One that is yet to be read or removed must not fail for a change that came before its turn,
  // such as the removal of its other name.
  if (early && (early->is_open() || options_.removes) &&
      !early->check_unchanged(step_.directory->descriptor(), name().name)) {
    early = nullptr;
  }
  file_ = early ? std::move(*early) : TRY(examine_now());
  Item item = file_.take_item(path());
  note_links(item);
  if (S_ISREG(item.mode) && ++files_since_read_ > kMostUnreadFiles) ahead_.want_bytes(false);
  return std::optional(std::move(item));
}

void DirectorySource::note_links(Item& item) {
  const std::pair identity(status().st_dev, status().st_ino);
  const Linked::Attributes attributes{item.mode, item.size, item.mtime};
  // Its number may have gone to another file since.
  if (linked_.contains(identity) && linked_[identity].attributes != attributes)
    linked_.erase(identity);
  // Looked up whatever its count of links, since `remove` lowers that.
  if (const auto first = linked_.find(identity); first != linked_.end()) {
    item.link_to = first->second.path;
    if (--first->second.names_left == 0) linked_.erase(first);
  } else if (status().st_nlink > 1) {
    linked_[identity] = {item.path, status().st_nlink - 1, attributes};
    first_of_links_ = true;
  }
}

void DirectorySource::decline() {
  if (std::exchange(first_of_links_, false)) linked_.erase({status().st_dev, status().st_ino});
}

Result<Piece> DirectorySource::read() {
  const bool first_piece = std::exchange(files_since_read_, 0) > 0;
  ahead_.want_bytes(true);
  if (options_.opens_late && first_piece && !file_.is_open()) {
    const int parent = step_.directory->descriptor();
    TRY(ahead_.pace().timed([&] { return file_.open(parent, name().name); }));
  }
  // A large piece takes its time on any source.
  if (!first_piece || !file_.is_open() ||
      std::cmp_greater(status().st_size, SourceFile::kSmallBytes)) {
    return file_.read(buffer_);
  }
  return ahead_.pace().timed([&] { return file_.read(buffer_); });
}

Status DirectorySource::remove() {
  if (!options_.removes) return fail(EINVAL, "the source was not opened for removing");
  // The kernel refuses this lease while anybody has the file open for writing, and holds up those
  // who open it meanwhile. It tells us of them with a signal, so pick one that is ignored.
  const Descriptor leased = file_.take_descriptor();
  if (leased && fcntl(leased.get(), F_SETSIG, SIGURG) == 0 &&
      fcntl(leased.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN) {
    return fail(EBUSY, "it is open for writing");
  }
  const int parent = step_.directory->descriptor();
  TRY(file_.check_unchanged(parent, name().name));
  if (unlinkat(parent, name().name.c_str(), 0) != 0) return fail_errno("remove", "it");
  step_.directory->lost_entry = true;
  return {};
}

}  // namespace packfs
