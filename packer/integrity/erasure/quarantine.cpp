#include "packer/integrity/erasure/quarantine.h"

#include "packer/engine/storage/container_writer.h"
#include "packer/format/member_reader.h"
#include "packer/integrity/erasure/container_search.h"

namespace packfs {
namespace {

// Names are relative to the store's directory.
class QuarantineSifter {
 public:
  QuarantineSifter(Volume& volume, SoughtPaths& sought, bool dry_run, const Progress& progress)
      : volume_(volume),
        disk_(volume.directory().disk()),
        objects_(*volume.safeguards().local()),
        sought_(sought),
        dry_run_(dry_run),
        progress_(progress) {}

  Result<SiftedQuarantine> run() {
    const std::string salvage(StoreDirectory::kSalvage);
    if (disk_.exists(path_of(salvage))) TRY(sift_folder(salvage));
    for (const DirectoryEntry& file :
         disk_.list(volume_.directory().log_path()).value_or(Listing())) {
      if (file.name.ends_with(".damaged")) TRY(remove("log/" + file.name));
    }
    for (const std::string& list :
         {StoreDirectory::kFailures, StoreDirectory::kFailures + ".new"}) {
      const auto file = disk_.open(path_of(list), OpenMode::kRead);
      if (file.failed_with(ENOENT)) continue;
      if (TRY(TRY(file)->try_lock())) {
        TRY(remove(list));
      } else {
        sifted_.doubts.push_back(list + ", which a running command writes");
      }
    }
    return sifted_;
  }

 private:
  using Listing = std::vector<DirectoryEntry>;

  std::string path_of(const std::string& name) const {
    return volume_.directory().path() + "/" + name;
  }

  Status remove(const std::string& name) {
    sifted_.changed.push_back(name);
    return dry_run_ ? Status() : objects_.remove(name);
  }

  Status sift_folder(const std::string& folder) {
    for (const DirectoryEntry& entry : TRY(disk_.list(path_of(folder)))) {
      TRY(progress_("searching what repair has set aside", 0, 0));
      const std::string name = folder + "/" + entry.name;
      // Behind a link there may be files of others.
      if (disk_.is_link(path_of(name))) continue;
      if (disk_.list(path_of(name))) {
        TRY(sift_folder(name));
      } else {
        const auto parsed = container_format::parse_name(entry.name);
        TRY(parsed && !holds_leaves(parsed->id) ? sift_container(name) : remove(name));
        if (parsed && parsed->generation <= volume_.state()->head().feed_after &&
            disk_.exists(path_of(name)))
          sifted_.doubts.push_back(name +
                                   ", under a name older than the feed; it is yours to delete");
      }
    }
    return {};
  }

  Status sift_container(const std::string& name) {
    const auto reader = ContainerReader::open(TRY(objects_.open(name)), nullptr);
    if (reader.failed_with(kDamaged)) return remove(name);
    MemberReader members(TRY(reader));
    std::vector<MemberReader::Member> innocent;
    bool clean = members.reader().manifest().has_value();
    const auto skipped = TRY(members.scan([&](const MemberReader::Member& member) -> Status {
      const auto bytes = members.read(member.offset, member.header.size);
      if (!bytes && !bytes.failed_with(kDamaged)) return fail(bytes.error());
      const bool keeps = bytes && !names_any(member.header, sought_) && !is_unnamed(member.header);
      if (keeps) innocent.push_back(member);
      clean = clean && keeps;
      return {};
    }));
    if (clean && skipped.members == 0 && !skipped.rest) return {};
    if (innocent.empty() || dry_run_) return remove(name);
    sifted_.changed.push_back(name);
    return rewrite(name, members, innocent);
  }

  Status rewrite(const std::string& name, MemberReader& members,
                 const std::vector<MemberReader::Member>& kept) {
    const std::string draft =
        fmt::format("{}/sifted/{}", StoreDirectory::kSalvage, base_name(name));
    if (name == draft) return objects_.remove(name);  // its original is still there
    TRY(objects_.remove(draft));
    ContainerWriter writer(TRY(objects_.create(draft)), volume_.state()->head().store_id,
                           {volume_.settings().frame_bytes, /*level=*/3});
    for (const MemberReader::Member& member : kept) {
      TRY(writer.begin_member(member.header, member.file_size));
      TRY(writer.append(TRY(members.read(member.offset, member.header.size))));
    }
    Container unused;
    TRY(writer.finish(unused));
    TRY(disk_.rename(path_of(draft), path_of(name), /*replace=*/true));
    return disk_.sync_directory(parent_path(path_of(name)));
  }

  Volume& volume_;
  Disk& disk_;
  ObjectStore& objects_;
  SoughtPaths& sought_;
  const bool dry_run_;
  const Progress& progress_;
  SiftedQuarantine sifted_;
};

}  // namespace

Result<SiftedQuarantine> sift_quarantine(Volume& volume, SoughtPaths& sought, bool dry_run,
                                         const Progress& progress) {
  return QuarantineSifter(volume, sought, dry_run, progress).run();
}

}  // namespace packfs
