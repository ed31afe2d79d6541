#include "packer/reading/space_by_directory.h"

#include <unordered_map>
#include <unordered_set>

#include "packer/reading/selection.h"

namespace packfs {
namespace {

class SpaceMeter {
 public:
  SpaceMeter(const FixedTree& tree, const Progress& progress)
      : tree_(tree), state_(tree.view().state()), progress_(progress) {}

  Status run(const std::string& top, const SpaceVisitor& visitor) {
    for (const Container& each : TRY(all_records<Container>(*state_, keys::kContainers)))
      rates_[each.id] = each.bytes_for(1);
    TRY(measure_history());

    const auto leave = [&]() -> Status {
      const Level left = std::move(levels_.back());
      levels_.pop_back();
      if (!levels_.empty()) levels_.back().total.add(left.total);
      return visitor.leave(left.path, levels_.size(), left.total);
    };
    TRY(Selection{{top}}.walk(tree_, [&](auto& path, const Listed& item, bool) -> Result<bool> {
      if (item.inode.ino == kUnreadableIno) return fail_for_damaged_leaf(path);
      while (levels_.size() > 1 && levels_.back().ino != item.link.parent) TRY(leave());
      const Space own = TRY(space_of(item));
      if (item.inode.is_directory() || levels_.empty()) {
        levels_.push_back({item.inode.ino, path});
        TRY(progress_("measuring", 0, 0));
      }
      levels_.back().total.add(own);
      if (visitor.enter) TRY(visitor.enter(path, item.inode, own));
      return true;
    }));
    while (!levels_.empty()) TRY(leave());
    return {};
  }

 private:
  struct Level {
    Ino ino;
    std::string path;
    Space total;
  };

  double share_of(const Content& content, uint64_t references) {
    if (content.container != rated_) rate_ = rates_[rated_ = content.container];
    return rate_ * static_cast<double>(content.weight()) / static_cast<double>(references);
  }

  Result<Space> space_of(const Listed& item) {
    const Inode& inode = item.inode;
    if (inode.is_directory()) {
      const auto past = history_.find(inode.ino);
      return Space{.history_bytes = past == history_.end() ? 0 : past->second};
    }
    if (inode.links > 1 && !linked_.insert(inode.ino).second) return Space();
    Space space{1, inode.size};
    if (item.in_leaf != nullptr) {
      space.stored_bytes = share_of(*tree_.lister().whole_content(item), 1);
      return space;
    }
    std::vector<Extent> extents = TRY(tree_.tree().extents(inode));
    if (inode.head.length == 0) extents.push_back(inode.head);
    for (const Extent& extent : extents) {
      if (extent.in_log()) space.stored_bytes += static_cast<double>(extent.length);
      if (!extent.sealed()) continue;
      const Content content = TRY(load_content(*state_, extent.content));
      space.stored_bytes += share_of(content, std::max<uint64_t>(content.references, 1));
    }
    return space;
  }

  Status measure_history() {
    return state_->leaves().scan_history(
        [](auto...) { return true; },
        [&](std::string_view key, std::string_view value) -> Status {
          const std::string tree_key = keys::parse_history(key).tree_key;
          const Extent extent = TRY(extent_in_record(tree_key, value));
          if (!extent.sealed()) return {};
          const Content content = TRY(load_content(*state_, extent.content));
          if (content.references > 0) return {};
          const Ino directory = TRY(last_parent(keys::parse_tree(tree_key).ino));
          history_[TRY(nearest_left(directory))] += share_of(content, content.past_references);
          return progress_("measuring history", 0, 0);
        });
  }

  // Where it is, or was last. The root if nothing tells.
  Result<Ino> last_parent(Ino ino) const {
    if (const auto live = TRY(tree_.tree().find_inode(ino)); live && live->links > 0)
      return live->link.parent;
    Ino parent = kRootIno;
    CommitNumber newest = 0;
    const auto consider = [&](auto, std::string_view value) -> Result<bool> {
      const Link link = TRY(decode_inode(ino, unstamp(value).body)).link;
      if (link.parent != 0 && unstamp(value).born >= newest) {
        newest = unstamp(value).born;
        parent = link.parent;
      }
      return true;
    };
    TRY(state_->scan(keys::history_prefix(keys::inode(ino)), consider));
    TRY(state_->scan(keys::inode(ino), consider));
    return parent;
  }

  Result<Ino> nearest_left(Ino start) {
    std::vector<Ino> passed;
    Ino ino = start;
    // Until the end, what has been passed leads to the root, so that no circle holds this up.
    while (ino != kRootIno && nearest_.try_emplace(ino, kRootIno).second) {
      passed.push_back(ino);
      if (const auto live = TRY(tree_.tree().find_inode(ino)); live && live->links > 0) {
        nearest_[ino] = ino;
        break;
      }
      ino = TRY(last_parent(ino));
    }
    if (ino != kRootIno) ino = nearest_[ino];
    for (const Ino each : passed) nearest_[each] = ino;
    return ino;
  }

  const FixedTree& tree_;
  const State::Pointer state_;
  const Progress& progress_;
  std::unordered_map<ContainerId, double> rates_;  // stored bytes for each unit of weight
  ContainerId rated_ = 0;
  double rate_ = 0;
  std::unordered_map<Ino, Ino> nearest_;
  std::unordered_map<Ino, double> history_;  // by directory
  std::unordered_set<Ino> linked_;
  std::vector<Level> levels_;
};

}  // namespace

void Space::add(const Space& other) {
  files += other.files;
  apparent_bytes += other.apparent_bytes;
  stored_bytes += other.stored_bytes;
  history_bytes += other.history_bytes;
}

Status measure_space(const FixedTree& tree, const std::string& top, const SpaceVisitor& visitor,
                     const Progress& progress) {
  return SpaceMeter(tree, progress).run(top, visitor);
}

}  // namespace packfs
