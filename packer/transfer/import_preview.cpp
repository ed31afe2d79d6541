#include "packer/transfer/import_preview.h"

#include "packer/transfer/sifter.h"
#include "packer/transfer/surplus.h"

namespace packfs {
namespace {

// The count that an item would go into. The sifter has not judged hard links.
Result<uint64_t ImportReport::*> foresee(const Tree& tree, const Incoming& incoming,
                                         const ImportOptions& options, const InodeSet& taken) {
  const Item& item = incoming.arrival.item;
  const auto& present = incoming.present;
  if (!present) return &ImportReport::created;
  if (!item.link_to) {
    const bool stays =
        incoming.arrival.same_bytes_as != 0 || (S_ISDIR(item.mode) && present->is_directory());
    return stays ? &ImportReport::updated : &ImportReport::replaced;
  }
  const auto first = TRY(Lookup().find(tree, *item.link_to));
  if (first && first->ino == present->ino && taken.contains(first->ino))
    return &ImportReport::unchanged;
  return takes_name(item, *present, options, taken).value_or(true) ? &ImportReport::replaced
                                                                   : &ImportReport::skipped;
}

}  // namespace

Status preview_import(Volume& volume, Source& source, ImportOptions options,
                      const std::optional<MirrorOptions>& mirror, const Progress& progress,
                      const Complaint& complain, const ForeseenChange& tell, ImportReport& report) {
  options.empties_directories = mirror.has_value();
  Surplus surplus(volume, source, options.into, mirror.value_or(MirrorOptions()));
  const Complaint complaint = mirror ? surplus.sparing(complain) : complain;
  Sifter sifter(volume, mirror ? surplus : source, options, complaint, report);
  const auto take = [&](const Incoming& incoming) -> Status {
    const Item& item = incoming.arrival.item;
    const auto count =
        TRY(foresee(volume.reader().view().tree(), incoming, options, sifter.taken()));
    if (!S_ISDIR(item.mode)) ++(report.*count);
    if (count == &ImportReport::unchanged || count == &ImportReport::skipped) return {};
    if (count == &ImportReport::updated) {
      sifter.taken().add(incoming.present->ino);
      return tell("updated", item.path, S_ISDIR(item.mode));
    }
    if (!item.link_to) report.bytes += item.size;
    return tell(incoming.present ? "replaced" : "created", item.path, S_ISDIR(item.mode));
  };
  TRY(sifter.run(take, [&] { return sifter.tell(progress, "comparing"); }));
  if (!mirror) return {};
  TRY(surplus.check_source_is_whole());
  const View view = volume.reader().view();
  return surplus.find(*view.table(), [&](const std::string& path, Ino, const Inode& inode) {
    ++(inode.is_directory() ? report.deleted_directories : report.deleted);
    return tell("deleted", path, inode.is_directory());
  });
}

}  // namespace packfs
