#include "packer/transfer/sifter.h"

#include "packer/transfer/item_comparison.h"

namespace packfs {

Status Sifter::run(const std::function<Status(Incoming)>& take,
                   const std::function<Status()>& after_each) {
  while (auto item = TRY(source_.next())) {
    const std::string path = item->path;
    unreadable_.reset();
    if (const Status admitted = admit(*item, options_.into); !admitted) {
      unreadable_ = admitted.error();
    } else {
      TRY(sift({{std::move(*item)}}, take));
    }
    if (unreadable_ && unreadable_->code == ECANCELED) return fail(*unreadable_);
    if (unreadable_) {
      source_.decline();
      TRY(note_failure(path, unreadable_->message));
    }
    TRY(after_each());
  }
  return {};
}

Status Sifter::note_failure(const std::string& path, const std::string& cause) {
  ++report_.failed;
  return complain_(path, cause);
}

Status Sifter::sift(Incoming incoming, const std::function<Status(Incoming)>& take) {
  const Item& item = incoming.arrival.item;
  seen_bytes_ += kTarBlockBytes;
  if (S_ISDIR(item.mode)) ++report_.directories;
  incoming.body.complete = item.link_to || !S_ISREG(item.mode);
  incoming.present = TRY(lookup_.find(volume_.reader().view().tree(), item.path));
  const Ino present = incoming.present ? incoming.present->ino : 0;
  if (present != 0 && !item.link_to && !TRY(is_wanted(incoming, *incoming.present))) return {};
  TRY(take(std::move(incoming)));
  if (present != 0 && !unreadable_) superseded_.add(present);
  return {};
}

bool Sifter::fill(Incoming& incoming) {
  ReadBytes& body = incoming.body;
  while (!unreadable_ && !body.complete && body.weight <= most_body_bytes_) {
    const auto piece = source_.read();
    if (!piece || piece->offset > kMaxFileBytes - piece->bytes.size()) {
      unreadable_ = piece ? fail(EFBIG).value() : piece.error();
      return false;
    }
    body.complete = piece->bytes.empty();
    uint64_t& size = incoming.arrival.item.size;
    size = std::max(body.complete ? 0 : size, piece->offset + piece->bytes.size());
    if (body.complete) break;
    if (body.runs.empty() ||
        body.runs.back().first + body.runs.back().second.size() != piece->offset) {
      body.runs.emplace_back(piece->offset, "");
      body.weight += sizeof body.runs.back();
    }
    body.runs.back().second += piece->bytes;
    body.weight += piece->bytes.size();
    seen_bytes_ += piece->bytes.size();
  }
  return !unreadable_;
}

Result<bool> Sifter::has_same_bytes(Incoming& incoming, const Inode& present) {
  const Item& item = incoming.arrival.item;
  if (TRY(damage_.harms(present))) return false;
  if (options_.proof == Proof::kSizeAndTime || !S_ISREG(item.mode))
    return seems_same_file(item, present);
  if (options_.proof == Proof::kNone) return false;
  const ReadBytes& body = incoming.body;
  if (!fill(incoming) || !seems_same_file(item, present)) return false;
  uint64_t bytes = 0;
  for (const auto& [offset, run] : body.runs) {
    const auto stored =
        volume_.reader().read(volume_.reader().view(), present.ino, offset, run.size());
    if (!stored || *stored != run) return false;
    bytes += run.size();
  }
  return body.complete ? bytes == present.allocated : options_.proof == Proof::kFirstBytesToo;
}

// Whether the item is worth packing. The committer has the last word.
Result<bool> Sifter::is_wanted(Incoming& incoming, const Inode& present) {
  Item& item = incoming.arrival.item;
  const bool directories = S_ISDIR(item.mode) && present.is_directory();
  if (directories && options_.keep_directory_times) item.mtime = present.mtime;
  if (superseded_.contains(present.ino)) return true;
  if (!taken_.contains(present.ino) && TRY(has_same_bytes(incoming, present))) {
    const bool same =
        TRY(differing_attribute(volume_.reader().view().tree(), item, present)).empty();

    if (same && !(directories && options_.shared)) {
      if (options_.proof == Proof::kSizeAndTime) seen_bytes_ += item.size;
      taken_.add(present.ino);
      if (!directories) ++report_.unchanged;
      return false;
    }
    // Its other names in the tree may not be meant to change with it.
    if (directories || present.links == 1) {
      incoming.arrival.same_bytes_as = present.ino;
      incoming.body = {};
    }
  }
  if (directories || unreadable_) return directories;
  Inode in_the_way = present;
  if (options_.empties_directories) in_the_way.size = 0;
  const auto takes = takes_name(item, in_the_way, options_, taken_);
  if (!takes) unreadable_ = takes.error();
  if (takes && !*takes) {
    ++report_.skipped;
    source_.decline();
  }
  return takes && *takes;
}

}  // namespace packfs
