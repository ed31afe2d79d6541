#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>

#include "packer/fetching/remote_remover.h"
#include "packer/fetching/remote_walk.h"
#include "packer/interchange/accounts.h"

namespace packfs {

// Whether a file will be read, so that it is worth fetching ahead. Any other can still be read.
using WillRead = std::function<bool(const Item&)>;

// Loose remote files as items, in the order of a RemoteWalk. It fetches up to 128 MiB ahead. A file
// that is no longer what was listed fails when it is read. What the server does not record is the
// caller's (owner) or usual (mode). S3 has no directories to give.
class RemoteSource final : public RemovableSource {
 public:
  // What the items so far do not show. Only the first few names are kept.
  struct Notes {
    uint64_t markers = 0;
    std::set<std::string> some_markers;
    // This machine does not know them, so the caller stands in.
    std::set<std::string> unknown_users, unknown_groups;
  };

  RemoteSource(std::shared_ptr<Fetcher> fetcher, RemoteEntry top, Accepts accepts,
               WillRead will_read);

  Result<std::optional<Item>> next() override;
  Result<Piece> read() override;
  // In items. The total is unknown.
  Position position() const override { return {items_, 0}; }

  Status remove() override { return remover_.remove(entry()); }
  void let_go() override { remover_.let_go(entry()); }
  std::vector<Removal> failed_removals(bool wait) override { return remover_.failures(wait); }

  // Of the current item.
  const RemoteEntry& entry() const { return window_.front().entry; }
  const Notes& notes() const { return notes_; }

 private:
  struct Slot {
    RemoteEntry entry;
    Item item;
    bool wanted = false;
    uint64_t asked = 0;
    uint64_t given = 0;
    std::deque<Task<std::string>> fetches;  // of the bytes from `given` to `asked`
  };

  Item item_of(const RemoteEntry& entry);
  void list_ahead();
  void fetch_ahead();
  void ask_for_more(Slot& slot);
  void drop_fetches(Slot& slot);

  const std::shared_ptr<Fetcher> fetcher_;
  const WillRead will_read_;
  RemoteWalk walk_;
  RemoteRemover remover_;
  Status listed_;
  Accounts accounts_;
  Notes notes_;

  std::deque<Slot> window_;  // from the current item on
  size_t fully_asked_ = 0;   // slots at the start of the window
  uint64_t bytes_ahead_ = 0;
  uint64_t items_ = 0;
  std::string piece_;
};

}  // namespace packfs
