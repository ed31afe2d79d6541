#include <algorithm>

#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

struct Item {
  Cookie cookie;
  Ino owner;  // 0 if the content has no name
  uint64_t file_offset;
  ContentId id;

  auto operator<=>(const Item&) const = default;
};

class Job {
 public:
  Job(const RepackJob& job, Repacker& repacker) : job_(job), repacker_(repacker) {}

  Status run() {
    for (const Container& known :
         TRY(all_records<Container>(repacker_.state(), keys::kContainers))) {
      if (known.needed_weight() >= repacker_.settings().partition_bytes) {
        repacker_.partitions().establish(known.partition);
      }
    }
    TRY(gather());
    repacker_.begin(bytes_per_weight(job_.inputs));
    for (const Ino directory :
         TRY(repacker_.partitions().packing_order(items_, repacker_.paths()))) {
      std::vector<Item> items = std::move(items_[directory]);
      std::ranges::sort(items);
      for (auto first = items.begin(); first != items.end();) {
        const auto end = std::find_if(first, items.end(),
                                      [&](auto& item) { return item.owner != first->owner; });
        TRY(move_file({first, end}));
        first = end;
      }
    }
    for (const Container& input : job_.inputs) TRY(repacker_.move_links(input, job_.inputs));
    return repacker_.finish(job_.inputs);
  }

 private:
  // The content map is the one truth about what a container holds, so nothing can be overlooked.
  Status gather() {
    // Copies that were sealed since the job was planned have widened the ranges.
    std::vector<Container> inputs;
    for (const Container& planned : job_.inputs) {
      if (const auto now =
              TRY(find_record<Container>(repacker_.state(), container_key(planned.id))))
        inputs.push_back(*now);
    }
    std::ranges::sort(inputs, {}, &Container::first_content);
    std::map<ContainerId, uint64_t> weights;
    for (const Container& input : inputs) weights[input.id] = 0;
    ContentId next = 0;
    for (const Container& input : inputs) {
      TRY(repacker_.state().leaves().scan_contents(std::max(next, input.first_content),
                                                   input.last_content,
                                                   [&](ContentId id, const Content& content) {
                                                     if (!weights.contains(content.container))
                                                       return Status();
                                                     weights[content.container] += content.weight();
                                                     return add_item(id, content);
                                                   }));
      next = std::max(next, input.last_content + 1);
    }
    for (const Container& input : inputs) {
      if (weights[input.id] < input.content_weight()) repacker_.leave_behind(input);
    }
    return {};
  }

  Status add_item(ContentId id, const Content& content) {
    const auto owner =
        content.references > 0 ? TRY(repacker_.tree().find_inode(content.owner)) : std::nullopt;
    const bool named = owner && owner->links > 0;
    const Ino directory = named ? owner->link.parent : 0;
    repacker_.expect(TRY(Partitions::path_of(directory, repacker_.paths())), content.size);
    items_[directory].push_back(
        named ? Item{owner->link.cookie, owner->ino, content.file_offset, id} : Item{0, 0, 0, id});
    return {};
  }

  // A file keeps a member under its own name if all of it moves together.
  Status move_file(std::span<const Item> items) {
    if (items.front().owner != 0) {
      const Inode inode = TRY(repacker_.tree().inode(items.front().owner));
      if (inode.tail_extents + 1 == items.size() &&
          (items.size() == 1 || inode.size <= repacker_.settings().block_bytes / 4)) {
        const std::vector<Extent> extents = TRY(repacker_.tree().extents(inode));
        const bool all_here =
            extents.empty() ? inode.head.content == items.front().id
                            : std::ranges::equal(extents, items, {}, &Extent::content, &Item::id);
        if (all_here && TRY(repacker_.is_tidy(inode, extents)) &&
            TRY(repacker_.add_file(TRY(member_path(repacker_.paths(), inode)), inode, extents))) {
          return {};
        }
      }
    }
    for (const Item& item : items) TRY(repacker_.move_content(item.id));
    return {};
  }

  const RepackJob& job_;
  Repacker& repacker_;
  std::map<Ino, std::vector<Item>> items_;  // by directory
};

}  // namespace

double bytes_per_weight(std::span<const Container> containers) {
  double bytes = 0;
  double weight = 1;
  for (const Container& container : containers) {
    bytes += static_cast<double>(container.needed_bytes());
    weight += static_cast<double>(container.needed_weight());
  }
  return bytes / weight;
}

Status run_job(const RepackContext& context, const RepackJob& job) {
  int64_t newest_seconds = 0;
  for (const Container& input : job.inputs)
    newest_seconds = std::max(newest_seconds, input.newest_seconds);
  return context.repack(job.archive, newest_seconds,
                        [&](Repacker& repacker) { return Job(job, repacker).run(); });
}

}  // namespace packfs
