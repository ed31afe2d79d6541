#include "packer/integrity/salvage_tree.h"

#include <algorithm>

#include "base/crypto/primitives.h"
#include "index/tree/tree_builder.h"
#include "packer/format/member_reader.h"

namespace packfs {
namespace {

// Makes inodes by path, whatever is in the way.
class Builder {
 public:
  explicit Builder(WritableVolume& volume)
      : tree_([&volume] { return volume.reader().view().table(); },
              [&volume](Change change) { return volume.writer().apply(std::move(change)); }) {}

  Result<std::optional<Inode>> find(const std::string& path) { return tree_.find(safe(path)); }

  Result<Ino> create(const TarHeader& header) {
    const std::string path = safe(header.path);
    if (S_ISDIR(header.mode) || path.empty()) return directory(path);
    const Ino parent = TRY(directory(directory_of(path)));
    const std::string name(base_name(path));
    const auto target = header.hard_link ? TRY(find(header.target)) : std::nullopt;
    if (const auto old = TRY(find(path))) {
      if (target && target->ino == old->ino) return old->ino;
      TRY(old->is_directory() ? move_aside(parent, name, *old) : tree_.remove(parent, name, *old));
    }
    if (target) return TRY(tree_.apply(change::HardLink{target->ino, parent, name})).ino;
    return TRY(tree_.create(parent, name,
                            {.mode = header.mode,
                             .uid = header.uid,
                             .gid = header.gid,
                             .device = header.device,
                             .target = header.target}))
        .ino;
  }

  Status remove_file(const std::string& path) {
    const auto old = TRY(find(path));
    if (!old || old->is_directory()) return {};
    return tree_.remove(TRY(directory(directory_of(safe(path)))),
                        std::string(base_name(safe(path))), *old);
  }

  Status set_attributes(Ino ino, const TarHeader& header, std::optional<uint64_t> size = {}) {
    const Time mtime{header.mtime_seconds};
    TRY(tree_.apply(
        change::SetAttributes{ino, header.mode, header.uid, header.gid, size, mtime, mtime}));
    return {};
  }

 private:
  static std::string safe(std::string_view path) {
    std::string joined;
    for (const std::string_view name : split(path, '/')) {
      if (name == "." || name == "..") continue;
      joined = join_path(joined, joined.empty() && name == kReservedName ? "lost+found" : name);
    }
    return joined;
  }

  Status move_aside(Ino parent, const std::string& name, const Inode& inode) {
    TRY(tree_.apply(change::Rename{parent, name, parent,
                                   fmt::format("{}~{}", name.substr(0, 200), inode.ino)}));
    return {};
  }

  // Private, since the real modes are unknown.
  Result<Ino> directory(std::string_view path) {
    return *TRY(tree_.make_directories(
        path,
        [&](Ino parent, const std::string& name,
            const auto& in_the_way) -> Result<std::optional<Inode>> {
          if (in_the_way) TRY(move_aside(parent, name, *in_the_way));
          return std::optional(TRY(tree_.create(
              parent, name, {.mode = S_IFDIR | 0700, .uid = geteuid(), .gid = getegid()})));
        }));
  }

  TreeBuilder tree_;
};

class ContainerSalvage {
 public:
  ContainerSalvage(ObjectStore& store, WritableVolume& volume, RepairReport& report)
      : store_(store), volume_(volume), builder_(volume), report_(report) {}

  Status run(const Progress& progress) {
    const auto objects = TRY(store_.list(container_format::kFolder));
    uint64_t total = 0;
    uint64_t done = 0;
    for (const DirectoryEntry& object : objects) {
      total += object.size;
      if (const auto name = container_format::parse_name(object.name)) names_[name->id] = *name;
    }
    for (const DirectoryEntry& object : objects) {
      TRY(progress("salvaging", std::exchange(done, done + object.size), total));
      if (const auto name = container_format::parse_name(object.name)) TRY(salvage(*name));
    }
    for (auto& [path, parts] : parts_) TRY(assemble(path, parts));
    for (const std::string& path : without_original_)
      report_.losses.push_back(
          {path, "was a copy of bytes that are gone; it may have been deleted"});
    for (const auto& [ino, header] : directories_) TRY(builder_.set_attributes(ino, header));
    return {};
  }

 private:
  struct Part {
    container_format::Part name;
    TarHeader header;
    container_format::Name container;
    uint64_t stream_offset;
    uint64_t file_size;
  };

  Result<MemberReader> open(container_format::Name name) {
    return MemberReader(
        TRY(ContainerReader::open(TRY(store_.open(container_format::object_name(name))), nullptr)));
  }

  Status salvage(container_format::Name name) {
    MemberReader stream = TRY(open(name));
    const auto skipped = TRY(stream.scan([&](const MemberReader::Member& member) {
      if (member.copy) return add_copy(member);
      return add(member.header, stream, name, member.offset, member.file_size);
    }));
    if (skipped.rest)
      report_.losses.push_back({"", "the members from here on are lost: " + skipped.rest->message});
    if (skipped.members > 0) {
      report_.losses.push_back(
          {"", fmt::format("{} members of {} are lost with their names", skipped.members,
                           container_format::object_name(name))});
    }
    return {};
  }

  // If its bytes have been repacked since, a later member has its name.
  Status add_copy(const MemberReader::Member& link) {
    const container_format::Manifest::Copy& copy = *link.copy;
    if (const auto name = names_.find(copy.container);
        name != names_.end() && copy.size <= Deduplicator::kMostBytes) {
      if (!lender_ || lender_->first != copy.container)
        lender_.emplace(copy.container, TRY(open(name->second)));
      const auto bytes = lender_->second.read(copy.offset, copy.size);
      if (bytes.failed_with(kDamaged) ||
          crypto::digest(TRY(bytes)) == container_format::digest_in_target(link.header.target)) {
        const TarHeader& named = link.header;
        const TarHeader header{named.path,          S_IFREG | (named.mode & ALLPERMS),
                               named.uid,           named.gid,
                               named.mtime_seconds, copy.size};
        return add(header, lender_->second, name->second, copy.offset, link.file_size);
      }
    }
    without_original_.insert(link.header.path);
    return builder_.remove_file(link.header.path);
  }

  Status add(const TarHeader& header, MemberReader& stream, container_format::Name container,
             uint64_t offset, uint64_t file_size) {
    without_original_.erase(header.path);
    if (auto part = container_format::parse_part_path(header.path)) {
      parts_[part->path].push_back({*part, header, container, offset, file_size});
      return {};
    }
    parts_.erase(header.path);  // those of an older version
    const Ino ino = TRY(builder_.create(header));
    if (S_ISDIR(header.mode)) directories_[ino] = header;
    if (S_ISDIR(header.mode) || header.hard_link) return {};
    TRY(copy(stream, offset, header.size, ino, 0));
    return builder_.set_attributes(ino, header);
  }

  Status copy(MemberReader& stream, uint64_t from, uint64_t count, Ino ino, uint64_t to) {
    for (uint64_t done = 0; done < count;) {
      const auto bytes = stream.some(from + done, count - done);
      if (bytes) {
        done += TRY(volume_.writer().write(ino, to + done, *bytes));
        continue;
      }
      if (!bytes.failed_with(kDamaged)) return fail(bytes.error());
      const auto frame = stream.reader().frame_at(from + done);
      const uint64_t end =
          frame ? std::min(count, stream.reader().plain_start(*frame + 1) - from) : count;
      TRY(volume_.writer().apply(change::Write{ino, {to + done, end - done, kLostContent}}));
      done = end;
    }
    return {};
  }

  Status assemble(const std::string& path, std::vector<Part>& parts) {
    const Part newest = parts.back();
    TarHeader header = newest.header;
    header.path = path;
    const auto base = TRY(builder_.find(path));
    const Ino ino = base && base->is_file() ? base->ino : TRY(builder_.create(header));
    std::ranges::stable_sort(parts, {}, [](const Part& part) { return part.name.content; });
    std::optional<MemberReader> stream;
    for (size_t index = 0; index < parts.size(); ++index) {
      const Part& part = parts[index];
      if (index == 0 || part.container.id != parts[index - 1].container.id)
        stream = TRY(open(part.container));
      TRY(copy(*stream, part.stream_offset, part.header.size, ino, part.name.offset));
    }
    report_.losses.push_back(
        {path, "put together from parts; compare it with a copy if it was ever cut or replaced"});
    return builder_.set_attributes(
        ino, header, newest.file_size > 0 ? std::optional(newest.file_size) : std::nullopt);
  }

  ObjectStore& store_;
  WritableVolume& volume_;
  Builder builder_;
  RepairReport& report_;
  std::map<std::string, std::vector<Part>> parts_;
  std::map<Ino, TarHeader> directories_;
  std::map<ContainerId, container_format::Name> names_;
  std::optional<std::pair<ContainerId, MemberReader>> lender_;  // the last that a copy lay in
  std::set<std::string> without_original_;
};

}  // namespace

Status salvage_containers(ObjectStore& store, WritableVolume& volume, const Progress& progress,
                          RepairReport& report) {
  return ContainerSalvage(store, volume, report).run(progress);
}

Status salvage_log(const LogReader& log, WritableVolume& volume, RepairReport& report) {
  if (log.segments().empty()) return {};
  Builder builder(volume);
  std::map<Ino, std::string> paths;  // by the old numbers
  std::map<Ino, Ino> files;
  const auto path_of = [&](Ino ino) {
    return paths.contains(ino) ? paths[ino] : fmt::format("lost+found/log/inode-{}", ino);
  };
  const auto visit = [&](uint64_t position, const log_format::RecordHead& head) -> Status {
    const Change change = TRY(decode<Transaction>(head.changes)).changes.at(0);
    if (const auto* create = std::get_if<change::Create>(&change)) {
      // With the number, no later file of the same name replaces it.
      std::string path = join_path(path_of(create->parent), create->name);
      if (TRY(builder.find(path))) path = path_of(create->ino);
      paths[create->ino] = path;
      files[create->ino] = TRY(builder.create({path, create->mode & ~create->umask, create->uid,
                                               create->gid, 0, 0, create->device, create->target}));
    }
    const auto* write = std::get_if<change::Write>(&change);
    if (write == nullptr || head.data_bytes == 0) return {};
    if (!files.contains(write->ino)) {
      files[write->ino] =
          TRY(builder.create({path_of(write->ino), S_IFREG | 0600, geteuid(), getegid()}));
    }
    const Extent& extent = write->extent;
    if (const auto data = log.read_data(position, head.data_bytes)) {
      TRY(volume.writer().write(files[write->ino], extent.offset, *data));
    } else {
      TRY(volume.writer().apply(
          change::Write{files[write->ino], {extent.offset, extent.length, kLostContent}}));
    }
    return {};
  };
  TRY(log.replay(log.segments().begin()->first, 0, /*skip_damage=*/true, visit));
  if (!files.empty()) {
    report.losses.push_back({"lost+found/log",
                             "holds what was written after the last commit, without "
                             "its directories, renames and truncations"});
  }
  return {};
}

}  // namespace packfs
