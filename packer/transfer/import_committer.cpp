#include "packer/transfer/import_committer.h"

#include <algorithm>

#include "index/tree/tree_builder.h"
#include "index/tree/tree_editor.h"
#include "packer/transfer/item_comparison.h"
#include "packer/transfer/new_files.h"

namespace packfs {
namespace {

// These bound the memory of a commit, and the time that other writers wait for it.
constexpr uint64_t kCommitMemoryBytes = 16 * kMiB;
constexpr size_t kNewFilesPerCommit = 131'072;

template <class ArrivalType>
auto fields_of(ArrivalType& arrival) {
  auto& item = arrival.item;
  return std::tie(item.path, item.mode, item.uid, item.gid, item.atime, item.mtime, item.size,
                  item.device, item.target, item.link_to, arrival.extents, arrival.same_bytes_as);
}

using Use = Batch::Use;

// Puts arrivals into one commit.
class ImportCommitter {
 public:
  ImportCommitter(Overlay& overlay, Time time, const ImportOptions& options, InodeSet& taken,
                  Placed& placed)
      : tree_(overlay),
        builder_(overlay, time),
        new_files_(overlay, time),
        options_(options),
        taken_(taken),
        placed_(placed) {}

  NewFiles& new_files() { return new_files_; }

  // Whether `put` could need to see one of the new files, which only the next commit can.
  Result<bool> touches_new_files(const Item& item) {
    if (new_files_.files().empty()) return false;
    if (item.link_to) return true;
    const std::string_view parent = directory_of(item.path);
    if (directory_ && parent == directory_path_)
      return new_files_.has(directory_->ino, base_name(item.path));
    const Lookup::Reached reached = TRY(builder_.follow(parent));
    const auto rest = split(std::string_view(item.path).substr(reached.bytes), '/');
    return !rest.empty() && new_files_.has(reached.directory, rest.front());
  }

  // Returns false unless it is a plain file with a new name, which has become one of the new files.
  Result<bool> put_new_file(const Arrival& arrival, const Use& use) {
    const Item& item = arrival.item;
    if (!is_plain(item, *use.packed) || !TRY(enter_directory(directory_of(item.path))))
      return false;
    const auto ino = TRY(new_files_.add(directory_->ino, item, *use.packed));
    if (!ino) return false;
    taken_.add(*ino);
    ++placed_.report.created;
    placed_.report.bytes += item.size;
    return true;
  }

  // Returns whether its contents are in the tree now.
  Result<bool> put(const Arrival& arrival) {
    new_files_.settle();
    const Item& item = arrival.item;
    std::optional<Inode> linked;
    if (item.link_to) {
      const auto found = tree_.resolve(*item.link_to);
      if (!found.failed_with(ENOENT)) linked = TRY(found);
      if (!linked || linked->is_directory() || !taken_.contains(linked->ino)) {
        return refuse(item, fmt::format("it is a hard link to '{}', which was not imported",
                                        printable(*item.link_to)));
      }
    }
    if (item.path.empty()) {
      TRY(leave_directory());
      return update(item, TRY(tree_.inode(kRootIno)));
    }
    if (!TRY(enter_directory(directory_of(item.path)))) {
      return refuse(item, "the store has a file in place of one of its directories");
    }
    const std::string name(base_name(item.path));
    const auto entry = TRY(tree_.find_entry(directory_->ino, name));
    if (arrival.same_bytes_as != 0 &&
        (!entry || entry->ino != arrival.same_bytes_as ||
         (!S_ISDIR(item.mode) && !seems_same_file(item, TRY(tree_.inode(entry->ino)))))) {
      return refuse(item, "its copy in the store changed meanwhile");
    }
    if (entry) {
      const Inode present = TRY(tree_.inode(entry->ino));
      if (linked && linked->ino == present.ino) return count(placed_.report.unchanged);
      if (arrival.same_bytes_as != 0 || (present.is_directory() && S_ISDIR(item.mode))) {
        return update(item, present);
      }
      const auto takes = takes_name(item, present, options_, taken_);
      if (!takes) return refuse(item, takes.error().message);
      if (!*takes) return count(placed_.report.skipped);
    }
    if (linked && linked->links >= kMaxHardLinks) return refuse(item, "it has too many hard links");

    if (entry) TRY(builder_.remove(directory_->ino, name, TRY(tree_.inode(entry->ino))));
    if (!S_ISDIR(item.mode)) ++(entry ? placed_.report.replaced : placed_.report.created);
    if (linked) {
      TRY(builder_.apply(change::HardLink{linked->ino, directory_->ino, name}));
      return false;
    }
    Inode inode = TRY(set_attributes(item, TRY(create(directory_->ino, name, item))));
    for (const Extent& extent : arrival.extents) TRY(tree_.place(inode, extent));
    tree_.save(inode);
    placed_.report.bytes += inode.allocated;
    return true;
  }

  // A directory of the source keeps its mtime, though it gains entries.
  Status leave_directory() {
    new_files_.settle();
    const auto left = std::exchange(directory_, std::nullopt);
    if (left && taken_.contains(left->ino) && TRY(tree_.inode(left->ino)).mtime != left->mtime) {
      TRY(builder_.apply(change::SetAttributes{.ino = left->ino, .mtime = left->mtime}));
    }
    return {};
  }

 private:
  static bool count(uint64_t& counter) {
    ++counter;
    return false;
  }

  bool refuse(const Item& item, std::string cause) {
    placed_.failures.emplace_back(item.path, std::move(cause));
    return false;
  }

  // Makes the directories that are missing. False if something else is in the way.
  Result<bool> enter_directory(std::string_view path) {
    if (directory_ && path == directory_path_) return true;
    TRY(leave_directory());
    const auto ino = TRY(builder_.make_directories(
        path,
        [&](Ino parent, const std::string& name,
            const auto& in_the_way) -> Result<std::optional<Inode>> {
          if (in_the_way) return std::optional<Inode>();
          directory_ = TRY(tree_.inode(parent));
          const Inode made = TRY(
              create(parent, name, {.mode = S_IFDIR | 0755, .uid = geteuid(), .gid = getegid()}));
          TRY(leave_directory());
          return std::optional(made);
        }));
    if (ino) directory_ = TRY(tree_.inode(*ino));
    directory_path_ = path;
    return ino.has_value();
  }

  Result<Inode> create(Ino parent, const std::string& name, const Item& item) {
    Inode made = TRY(builder_.create(parent, name, model_of(item)));
    taken_.add(made.ino);
    return made;
  }

  Result<bool> update(const Item& item, const Inode& present) {
    if (present.is_directory() && !taken_.contains(present.ino) &&
        (options_.existing == Existing::kSkip || options_.existing == Existing::kFail) &&
        present.size > 0) {
      return false;
    }
    taken_.add(present.ino);
    TRY(set_attributes(item, present));
    return !present.is_directory() && count(placed_.report.updated);
  }

  Result<Inode> set_attributes(const Item& item, const Inode& inode) {
    Inode model = model_of(item);
    if (inode.size > 0) model.size = inode.size;
    return builder_.set_attributes(inode, model, item.xattrs);
  }

  TreeEditor tree_;
  TreeBuilder builder_;
  NewFiles new_files_;
  const ImportOptions& options_;
  InodeSet& taken_;
  Placed& placed_;
  std::optional<Inode> directory_;  // as it was when entered
  std::string directory_path_;
};

Status read_back(Volume& volume, std::span<const Use> uses) {
  const State::Pointer state = volume.state();
  ContentReader reader(volume.committed(), 8 * kMiB, /*decode_ahead=*/false);
  for (const Use& use : uses) {
    const auto content = TRY(find_record<Content>(*state, content_key(use.packed->id)));
    if (content) TRY(reader.read(*state, *content));  // else a later item has replaced it
  }
  return {};
}

}  // namespace

void Arrival::encode_to(std::string& out) const {
  std::apply([&](const auto&... field) { (packfs::encode_to(out, field), ...); }, fields_of(*this));
  put_varint(out, item.xattrs.size());
  for (const auto& [name, value] : item.xattrs) (out += encode(name)) += encode(value);
}

Arrival Arrival::decode_from(Decoder& in) {
  Arrival arrival;
  std::apply([&](auto&... field) { (packfs::decode_from(in, field), ...); }, fields_of(arrival));
  for (uint64_t left = in.varint(); left > 0; --left) {
    const std::string name(in.bytes(in.varint()));
    arrival.item.xattrs[name] = in.bytes(in.varint());
  }
  return arrival;
}

// Ids rise from each content to the next, through all containers.
Batch::Use Batch::find_content(ContentId id) const {
  const PackedContainer& container = **std::ranges::partition_point(
      containers, [&](const auto& each) { return each->record.last_content < id; });
  // Mostly by one, so it is at most that far from either end.
  const std::span all(container.contents);
  const size_t first = all.size() - 1 - std::min<size_t>(all.back().id - id, all.size() - 1);
  const auto near =
      all.subspan(first, std::min<size_t>(id - all.front().id, all.size() - 1) + 1 - first);
  return {&container, &*std::ranges::lower_bound(near, id, {}, &PackedContent::id)};
}

ContentId Batch::first_content() const {
  return containers.empty() ? UINT64_MAX : containers.front()->record.first_content;
}

void InodeSet::add(Ino ino) {
  const std::lock_guard lock(mutex_);
  if (ino < all_from_) pages_[ino / kPageInodes].set(ino % kPageInodes);
}

void InodeSet::add_from(Ino first) {
  const std::lock_guard lock(mutex_);
  all_from_ = first;
}

void InodeSet::add_all(const InodeSet& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  for (const auto& [number, page] : other.pages_) pages_[number] |= page;
}

bool InodeSet::contains(Ino ino) const {
  const std::lock_guard lock(mutex_);
  const auto page = pages_.find(ino / kPageInodes);
  return ino >= all_from_ || (page != pages_.end() && page->second.test(ino % kPageInodes));
}

Result<bool> takes_name(const Item& item, const Inode& present, const ImportOptions& options,
                        const InodeSet& taken) {
  // Of a name that the source repeats, the last wins.
  const bool repeated = present.links == 1 && taken.contains(present.ino);
  if (repeated && options.shared) return fail(EEXIST, "it is given twice");
  const Existing rule = options.existing;
  if (!repeated && rule == Existing::kFail)
    return fail(EEXIST, "the store has another by this name");
  if (rule == Existing::kReplaceFiles && present.is_directory()) return fail(EISDIR);
  if (!repeated && rule == Existing::kSkip) return false;
  if (!repeated && rule == Existing::kNewer && item.mtime <= present.mtime) return false;
  if (present.is_directory() && present.size > 0) {
    return fail(ENOTEMPTY, "the store has a directory by this name, which is not empty");
  }
  return true;
}

Status place(Volume& volume, const BulkEditor::Step& commit, const Batch& batch,
             const ImportOptions& options, InodeSet& taken, Placed& placed) {
  // Given up at the first item that needs one of them, so that such items do not cost a commit
  // each.
  bool by_new_files = volume.settings().makes_leaves();
  for (Decoder in(batch.arrivals); !in.rest().empty();) {
    Placed with_this_commit = placed;
    std::vector<Use> uses, row_uses;
    std::vector<std::pair<Ino, LeafFile>> new_files;
    const auto edit = [&](Overlay& overlay, Time time) -> Status {
      ImportCommitter committer(overlay, time, options, taken, with_this_commit);
      auto& files = committer.new_files().files();
      if (by_new_files) files.reserve(std::min(kNewFilesPerCommit, in.rest().size() / 32));
      while (!in.rest().empty() && overlay.memory_bytes() < kCommitMemoryBytes &&
             files.size() < kNewFilesPerCommit) {
        Decoder after = in;
        const Arrival arrival = Arrival::decode_from(after);
        if (TRY(committer.touches_new_files(arrival.item))) {
          by_new_files = false;
          break;
        }
        in = after;
        if (by_new_files && arrival.extents.size() == 1) {
          const Use use = batch.find_content(arrival.extents[0].content);
          if (TRY(committer.put_new_file(arrival, use))) {
            uses.push_back(use);
            continue;
          }
        }
        if (!TRY(committer.put(arrival))) continue;
        for (const Extent& extent : arrival.extents)
          row_uses.push_back(uses.emplace_back(batch.find_content(extent.content)));
      }
      TRY(committer.leave_directory());
      new_files = std::move(files);
      return {};
    };
    const auto add_contents = [&](CommitBuilder& builder) -> Status {
      const PackedContainer* last = nullptr;
      for (const Use& use : uses) {
        if (std::exchange(last, use.container) != use.container) TRY(builder.add(*last));
      }
      for (const Use& use : row_uses) builder.add(*use.packed);
      for (auto& [directory, file] : std::exchange(new_files, {}))
        builder.add(directory, std::move(file));
      return {};
    };
    TRY(commit(edit, add_contents));
    placed = std::move(with_this_commit);
    if (options.read_back) TRY(read_back(volume, uses));
  }
  return {};
}

}  // namespace packfs
