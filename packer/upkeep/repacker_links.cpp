// The members that give tar the names of copies. No record leads to them, so they are found in the
// container itself.

#include "base/logging.h"
#include "packer/upkeep/repacker.h"

namespace packfs {

Status Repacker::move_links(const Container& input, std::span<const Container> all_inputs) {
  if (input.shared().link_weight == 0) return {};
  relinked_.push_back(input.id);
  const std::string name = container_format::object_name(input);
  const auto object = volume_.committed().store().open(name);
  // The timeline has all that they say.
  if (object.failed_with(ENOENT)) return {};
  MemberReader members(TRY(ContainerReader::open(TRY(object), &input)));
  const auto skipped = TRY(members.scan([&](const MemberReader::Member& member) -> Status {
    if (!member.copy || std::ranges::count(all_inputs, member.copy->container, &Container::id) > 0)
      return {};
    return move_link(member);
  }));
  if (skipped.members > 0 || skipped.rest)
    log_warning(name + " is damaged, so tar may lack the names of copies until 'compact --full'");
  return {};
}

Status Repacker::move_link(const MemberReader::Member& link) {
  const container_format::Manifest::Copy& copy = *link.copy;
  TarHeader member = link.header;
  uint64_t file_size = link.file_size;
  std::optional<Inode> whole_file;
  // One of a damaged leaf stays as it is, for repair.
  if (const auto found = find_record<Content>(*state_, content_key(copy.content));
      !found.failed_with(kDamaged)) {
    const auto content = TRY(found);
    if (!content || content->container != copy.container || content->offset != copy.offset)
      return {};
    const auto owner = TRY(named_owner(*content));
    if (!owner) return {};
    const std::string path = TRY(member_path(paths_, *owner));
    const bool whole = owner->size == copy.size &&
                       owner->head == Extent{0, content->size, copy.content} &&
                       owner->tail_extents == (copy.size - 1) / kMaxContentBytes;
    member = {
        whole ? path : container_format::part_path({path, copy.content, content->file_offset}),
        owner->mode, owner->uid, owner->gid, owner->mtime.seconds};
    file_size = whole ? 0 : owner->size;
    if (whole) whole_file = owner;
  }
  TRY(make_room(directory_of(member.path), 0));
  TRY(packer_.add_link(member, file_size, container_format::digest_in_target(link.header.target),
                       copy));
  if (whole_file) TRY(packer_.add_hard_links(member.path, *whole_file, tree_, paths_));
  return count(0);
}

}  // namespace packfs
