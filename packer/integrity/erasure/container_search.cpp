#include "packer/integrity/erasure/container_search.h"

#include <algorithm>

#include "packer/format/member_reader.h"

namespace packfs {
namespace {

// A header has the path that its file had when it was packed.
struct Headers {
  bool name_any = false;
  bool any_unnamed = false;
  bool any_dead_link = false;
};

Status read_headers(const State& state, ObjectStore& store, const Container& container,
                    SoughtPaths& sought, Headers& headers) {
  const std::string name = container_format::object_name(container);
  MemberReader members(TRY(ContainerReader::open(TRY(store.open(name)), &container)));
  const auto skipped = TRY(members.scan([&](const MemberReader::Member& member) {
    headers.name_any = names_any(member.header, sought) || headers.name_any;
    headers.any_unnamed = headers.any_unnamed || is_unnamed(member.header);
    if (member.copy && state.get(content_key(member.copy->content)) == "")
      headers.any_dead_link = true;
    return Status();
  }));
  if (skipped.members > 0 || skipped.rest) return fail(kDamaged, "{} is damaged", name);
  return {};
}

}  // namespace

bool names_any(const TarHeader& member, SoughtPaths& sought) {
  const auto part = container_format::parse_part_path(member.path);
  return sought.covers(part ? part->path : member.path) ||
         (member.hard_link && sought.covers(member.target));
}

bool is_unnamed(const TarHeader& member) {
  const auto part = container_format::parse_part_path(member.path);
  return is_within(part ? part->path : member.path, kReservedName);
}

Result<ContainerFindings> search_containers(Volume& volume, const Erasure& erasure,
                                            SoughtPaths& sought, const Progress& progress) {
  const State::Pointer state = volume.state();
  auto containers = TRY(all_records<Container>(*state, keys::kContainers));
  const auto held_bytes = [&](const Container& each) {
    return std::ranges::binary_search(erasure.containers, each.id);
  };
  std::erase_if(containers, [&](const Container& each) {
    return each.generation >= erasure.commit && !held_bytes(each);
  });
  uint64_t total = 0;
  uint64_t done = 0;
  for (const Container& container : containers) total += container.stored_bytes;

  ContainerFindings findings;
  for (const Container& container : containers) {
    TRY(progress("searching containers", std::exchange(done, done + container.stored_bytes),
                 total));
    Headers headers;
    const Status read =
        read_headers(*state, volume.committed().store(), container, sought, headers);
    if (!read.failed_with(kDamaged) && !read.failed_with(ENOENT)) TRY(read);
    ++findings.searched;
    // Dead bytes may be an old version under a name that history and the feed have forgotten.
    const bool doubtful = (container.needed_weight() < container.weight || headers.any_dead_link) &&
                          (headers.any_unnamed || container.generation <= state->head().feed_after);
    const bool certain = held_bytes(container) || headers.name_any;
    if (certain || (doubtful && read)) {
      findings.holding.push_back(container);
      findings.doubtful += certain ? 0 : 1;
    } else if (!read) {
      findings.unreadable.push_back(read.error().message);
    }
  }
  return findings;
}

}  // namespace packfs
