#pragma once

#include <memory>

#include "index/table/versioned_overlay.h"
#include "index/tree/tree.h"
#include "packer/engine/commit/content_reader.h"
#include "packer/engine/commit/state.h"
#include "packer/engine/kernel_references.h"

namespace packfs {

// One consistent look at a tree. It holds no lock and does not change, but while it lasts the
// containers and the log that it refers to are not deleted.
class View {
 public:
  // How its tree differs from that of the state in its sources, if it does.
  struct Departure {
    std::optional<CommitNumber> past;
    std::shared_ptr<const VersionedOverlay::Version> unsealed;
  };

  View(std::shared_ptr<const Table> table, Sources sources, Departure departure = {},
       KernelReferences* references = nullptr)
      : table_(std::move(table)),
        sources_(std::move(sources)),
        departure_(std::move(departure)),
        references_(references) {}

  Tree tree() const { return Tree(*table_); }
  const std::shared_ptr<const Table>& table() const { return table_; }
  const Sources& sources() const { return sources_; }
  State::Pointer state() const { return std::static_pointer_cast<const State>(sources_.state); }
  const Departure& departure() const { return departure_; }

  // Keeps an inode of the live tree, even after its last name is gone, until it is released. The
  // caller sees to it that the name is not removed before this returns, as the kernel does.
  void hold(Ino ino) const {
    if (references_ != nullptr) references_->hold(ino);
  }

 private:
  std::shared_ptr<const Table> table_;
  Sources sources_;
  Departure departure_;
  KernelReferences* references_;
};

}  // namespace packfs
