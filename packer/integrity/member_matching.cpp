#include "packer/integrity/member_matching.h"

#include <algorithm>
#include <unordered_set>

#include "index/tree/past_table.h"
#include "index/tree/path_finder.h"
#include "packer/engine/leaves/name_table.h"
#include "packer/format/feed_format.h"
#include "packer/format/member_reader.h"

namespace packfs {
namespace {

// The members of one container that no content claims, by directory and fingerprint.
using Unclaimed = std::map<std::string, std::map<uint32_t, LeafFile>, std::less<>>;

// The path of a member that may be all of a file in a leaf.
std::optional<std::string> whole_file_path(const MemberReader::Member& member) {
  const TarHeader& header = member.header;
  const auto part = container_format::parse_part_path(header.path);
  const std::string& path = part ? part->path : header.path;
  if (!S_ISREG(header.mode) || header.hard_link || header.size > kMaxContentBytes ||
      (part && (part->offset > 0 || member.file_size != header.size)) ||
      is_within(path, kReservedName) || !is_name(base_name(path)))
    return std::nullopt;
  return path;
}

// What the links of deduplication tell.
struct KnownCopies {
  std::unordered_set<ContentId> contents;  // which claim no member
  // Those of damaged leaves, as the members that they stand for. By the container of their bytes.
  std::multimap<ContainerId, MemberReader::Member> lost;
};

Result<KnownCopies> read_links(const State& state, ObjectStore& store) {
  KnownCopies known;
  for (const Container& container : TRY(all_records<Container>(state, keys::kContainers))) {
    if (container.shared().link_weight == 0) continue;
    const auto object = store.open(container_format::object_name(container));
    if (object.failed_with(ENOENT) || object.failed_with(kDamaged)) continue;
    MemberReader members(TRY(ContainerReader::open(TRY(object), &container)));
    TRY(members.scan([&](MemberReader::Member member) {
      if (!member.copy) return Status();
      const container_format::Manifest::Copy copy = *member.copy;
      for (uint64_t part = 0; part * kMaxContentBytes < copy.size; ++part)
        known.contents.insert(copy.content + part);
      member.header.mode = S_IFREG | (member.header.mode & ALLPERMS);
      member.header.size = copy.size;
      member.offset = copy.offset;
      if (state.get(content_key(copy.content)).failed_with(kDamaged))
        known.lost.emplace(copy.container, std::move(member));
      return Status();
    }));
  }
  return known;
}

Result<Unclaimed> read_unclaimed(const State& state, ObjectStore& store, const Container& container,
                                 const std::unordered_set<uint32_t>& wanted,
                                 const KnownCopies& copies) {
  Unclaimed found;
  const auto object = store.open(container_format::object_name(container));
  if (object.failed_with(ENOENT) || object.failed_with(kDamaged)) return found;
  MemberReader members(TRY(ContainerReader::open(TRY(object), &container)));
  // The hashes of the files are lost, so nothing else would tell wrong bytes.
  if (!members.reader().trusted()) return found;
  std::unordered_set<uint64_t> claimed;
  TRY(state.leaves().scan_contents(
      container.first_content, container.last_content, [&](ContentId id, const Content& content) {
        if (content.container == container.id && !copies.contents.contains(id))
          claimed.insert(content.offset);
        return Status();
      }));
  const auto offer = [&](const MemberReader::Member& member) -> Status {
    const auto path = whole_file_path(member);
    if (!path || (!member.copy && claimed.contains(member.offset))) return {};
    const uint32_t fingerprint = fingerprint_of(base_name(*path));
    if (!wanted.contains(fingerprint)) return {};
    const TarHeader& header = member.header;
    const auto bytes = members.read(member.offset, header.size);
    if (bytes.failed_with(kDamaged)) return {};
    const uint64_t hash = checksum(TRY(bytes));
    found[std::string(directory_of(*path))][fingerprint] = {.name = std::string(base_name(*path)),
                                                            .mode = header.mode,
                                                            .uid = header.uid,
                                                            .gid = header.gid,
                                                            .size = header.size,
                                                            .atime = {header.mtime_seconds},
                                                            .mtime = {header.mtime_seconds},
                                                            .container = container.id,
                                                            .offset = member.offset,
                                                            .hash = hash};
    return {};
  };
  TRY(members.scan(offer));
  for (auto [each, end] = copies.lost.equal_range(container.id); each != end; ++each)
    TRY(offer(each->second));
  return found;
}

class Matcher {
 public:
  Matcher(State::Pointer state, const LostLeaves& lost)
      : state_(std::move(state)), lost_(lost), paths_(*state_) {}

  Result<Matches> run(ObjectStore& store, const Progress& progress) {
    std::unordered_set<uint32_t> wanted;
    for (const LostLeaf& leaf : lost_.leaves) {
      wanted.insert(leaf.fingerprints.begin(), leaf.fingerprints.end());
      // What only history held is not brought back.
      searches_.push_back({leaf, leaf.record.count(kLive) > 0 ? leaf.fingerprints : Names()});
    }
    const KnownCopies copies = TRY(read_links(*state_, store));
    for (const Unaccounted& each : lost_.containers) {
      TRY(progress("looking for lost files", sources_.size(), lost_.containers.size()));
      auto unclaimed = TRY(read_unclaimed(*state_, store, each.container, wanted, copies));
      sources_.push_back({each, std::move(unclaimed)});
    }
    // No guess may take a member that is known to be another leaf's.
    for (const auto step : {&Matcher::take_known, &Matcher::guess}) {
      for (Search& search : searches_) {
        TRY(progress("looking for lost files", 0, 0));
        for (Source& source : sources_) {
          if (!search.missing.empty() &&
              search.leaf.may_have_files_in(source.unaccounted.container))
            TRY((this->*step)(search, source));
        }
      }
    }
    Matches matches;
    for (Search& search : searches_) matches.leaves.push_back(std::move(search.found));
    for (const Source& each : sources_) matches.weights[each.unaccounted.container.id] = each.taken;
    return matches;
  }

 private:
  using Names = std::vector<uint32_t>;
  struct Search {
    const LostLeaf& leaf;
    Names missing;
    MatchedLeaf found;
  };
  struct Source {
    const Unaccounted& unaccounted;
    Unclaimed members;
    uint64_t taken = 0;  // their weight
  };

  // A directory's path as of a commit, if it has not moved since or history tells.
  Result<std::optional<std::string>> path_at(Ino directory, CommitNumber commit) {
    auto path = paths_.directory(directory);
    for (Ino ino = directory; path && ino != kRootIno;) {
      const Link link = TRY(Tree(*state_).inode(ino)).link;
      if (unstamp(TRY(state_->get(keys::entry(link.parent, link.cookie)))).born > commit) {
        path = PathFinder(PastTable(state_, commit)).directory(directory);
        break;
      }
      ino = link.parent;
    }
    if (path.failed_with(ENOENT) || path.failed_with(kDamaged) || path.failed_with(ENAMETOOLONG))
      return std::optional<std::string>();
    return std::optional(TRY(path));
  }

  // The path of a leaf's directory when it was made, if the feed still has it.
  Result<std::optional<std::string>> path_in_feed(const LeafRecord& record) {
    if (read_feeds_.insert(record.fed).second) {
      TRY(state_->scan(keys::numbered(keys::kFeed, record.fed),
                       [&](auto, auto block) -> Result<bool> {
                         if (block == kDeferredEvents) return false;
                         for (const StoredEvent& event : TRY(decode_events(block))) {
                           if (const auto* created = std::get_if<CreatedInLeaf>(&event))
                             fed_paths_[created->leaf] = created->directory;
                         }
                         return true;
                       }));
    }
    const auto found = fed_paths_.find(record.id);
    return found == fed_paths_.end() ? std::nullopt : std::optional(found->second);
  }

  Status take_known(Search& search, Source& source) {
    const LeafRecord& record = search.leaf.record;
    const CommitNumber generation = source.unaccounted.container.generation;
    // An import begins a container before the commit that makes its directories.
    auto path = TRY(path_at(record.directory, std::max(generation, record.fed)));
    if (!path && generation <= record.fed) path = TRY(path_in_feed(record));
    return path ? take(search, source, *path) : Status();
  }

  Status guess(Search& search, Source& source) {
    const size_t before = search.found.files.size();
    if (before >= search.leaf.record.count(kLive)) return {};
    const auto present = paths_.directory(search.leaf.record.directory);
    const std::string* best = nullptr;
    std::pair<ptrdiff_t, bool> best_score{0, true};
    for (const auto& directory : source.members) {
      const std::pair score(
          std::ranges::count_if(search.missing,
                                [&](uint32_t name) { return directory.second.contains(name); }),
          present && *present == directory.first);
      if (score >= best_score) best = score > best_score ? &directory.first : nullptr;
      best_score = std::max(best_score, score);
    }
    if (best != nullptr) TRY(take(search, source, *best));
    if (search.found.files.size() > before) search.found.guessed = true;
    return {};
  }

  Status take(Search& search, Source& source, const std::string& path) {
    const auto directory = source.members.find(path);
    if (directory == source.members.end()) return {};
    for (const uint32_t fingerprint : std::exchange(search.missing, {})) {
      auto member = directory->second.extract(fingerprint);
      const uint64_t weight = member ? Content{.size = member.mapped().size}.weight() : 0;
      if (!member || source.taken + weight > source.unaccounted.weight()) {
        search.missing.push_back(fingerprint);
      } else if (TRY(state_->rows().get(
                         keys::name(search.leaf.record.directory, member.mapped().name)))
                     .empty()) {
        source.taken += weight;
        search.found.files.push_back(std::move(member.mapped()));
      } else {
        ++search.found.replaced;
      }
    }
    return {};
  }

  const State::Pointer state_;
  const LostLeaves& lost_;
  PathFinder paths_;
  std::set<CommitNumber> read_feeds_;
  std::map<LeafId, std::string> fed_paths_;
  std::vector<Search> searches_;
  std::vector<Source> sources_;
};

}  // namespace

Result<Matches> match_members(const State::Pointer& state, ObjectStore& store,
                              const LostLeaves& lost, const Progress& progress) {
  return Matcher(state, lost).run(store, progress);
}

}  // namespace packfs
