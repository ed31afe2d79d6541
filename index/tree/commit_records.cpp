#include "index/tree/commit_records.h"

#include <algorithm>

namespace packfs {

uint64_t Container::needed_bytes() const {
  if (needed_weight() == 0) return 0;
  const auto stored_weight = static_cast<double>(weight - shared().copy_weight);
  return static_cast<uint64_t>(std::min(1.0, static_cast<double>(needed_weight()) / stored_weight) *
                               static_cast<double>(stored_bytes));
}

double Container::bytes_for(uint64_t part_weight) const {
  if (needed_weight() == 0) return 0;
  return static_cast<double>(part_weight) / static_cast<double>(needed_weight()) *
         static_cast<double>(needed_bytes());
}

void Container::add_shared(Sharing more) {
  weight += more.copy_weight + more.link_weight;
  sharing =
      Sharing{shared().copy_weight + more.copy_weight, shared().link_weight + more.link_weight};
}

Result<bool> has_sharing(const Table& table) {
  return std::ranges::any_of(TRY(all_records<Container>(table, keys::kContainers)),
                             [](const Container& each) { return each.sharing.has_value(); });
}

std::string snapshot_key(std::string_view name) {
  return std::string(keys::kSnapshots).append(name);
}

Result<std::vector<Container>> all_objects(const Table& table) {
  auto objects = TRY(all_records<Container>(table, keys::kContainers));
  std::ranges::move(TRY(all_records<Container>(table, keys::kLeafObjects)), back_inserter(objects));
  return objects;
}

Result<Head> load_head(const Table& table) {
  if (const auto head = TRY(find_record<Head>(table, keys::kHead))) return *head;
  return fail(kDamaged, "the record of the last commit is missing");
}

Result<Content> load_content(const Table& table, ContentId id) {
  if (const auto content = TRY(find_record<Content>(table, content_key(id)))) return *content;
  return fail(kDamaged, "the record of content {} is missing", id);
}

Result<Container> load_container(const Table& table, ContainerId id) {
  if (auto container = TRY(find_record<Container>(table, container_key(id)))) return *container;
  return fail(kDamaged, "the record of container {} is missing", id);
}

Result<std::set<CommitNumber>> protected_commits(const Table& table) {
  std::set<CommitNumber> commits;
  for (const Snapshot& snapshot : TRY(all_records<Snapshot>(table, keys::kSnapshots)))
    commits.insert(snapshot.commit);
  TRY(table.scan(keys::kDeferredFeed, [&](std::string_view key, auto) {
    const CommitNumber number = keys::number_after(keys::kDeferredFeed, key);
    commits.insert({number - 1, number});
    return true;
  }));
  return commits;
}

Result<Extent> extent_in_record(std::string_view tree_key, std::string_view value) {
  if (value.empty()) return Extent{};
  const keys::TreeKey key = keys::parse_tree(tree_key);
  if (key.part == keys::Part::kExtent) return decode<Extent>(unstamp(value).body);
  if (key.part == keys::Part::kInode) return TRY(decode_inode(key.ino, unstamp(value).body)).head;
  return Extent{};
}

}  // namespace packfs
