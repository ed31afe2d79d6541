#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "index/table/overlay.h"

namespace packfs {

// An overlay that one thread edits while others read it as it was at some moment. Its lock covers
// memory only: nobody holds it while reading the table beneath.
class VersionedOverlay : public std::enable_shared_from_this<VersionedOverlay> {
 public:
  // The overlay at one moment, for as long as it is held. Thread-safe.
  class Version final : public Table {
   public:
    explicit Version(std::shared_ptr<VersionedOverlay> owner);
    ~Version() override;

    Result<std::string> get(std::string_view key) const override;
    std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override;
    // The edits alone.
    std::unique_ptr<Cursor> seek_edits(std::string_view prefix, std::string_view from) const;

   private:
    class VersionCursor;

    // Null if `edit` was made later. The caller holds the owner's lock.
    const std::string* value_of(Overlay::Edits::const_iterator edit) const;

    const std::shared_ptr<VersionedOverlay> owner_;
    uint64_t number_;
  };

  explicit VersionedOverlay(std::shared_ptr<Overlay> edits) : newest_(std::move(edits)) {}

  std::shared_ptr<const Version> version() { return std::make_shared<Version>(shared_from_this()); }

  // These two are for the one thread that edits.
  std::shared_ptr<const Overlay> newest() const { return newest_; }
  // Takes over the edits of an overlay that lies on newest(), all at one moment.
  void absorb(Overlay&& upper);

 private:
  struct Replaced {
    uint64_t last_version;             // that shows it
    std::optional<std::string> value;  // none if the key had no edit
  };

  using Place = std::optional<Overlay::Edits::const_iterator>;
  // Where `key` is remembered, if it is. It is emptied if it held another. Needs the lock.
  Place& recent(std::string_view key);

  std::mutex mutex_;
  // Most changes touch what the last ones did, and this spares them the search.
  std::array<Place, 256> recent_;
  const std::shared_ptr<Overlay> newest_;
  uint64_t number_ = 0;
  std::vector<uint64_t> held_versions_;                              // rising
  std::map<std::string, std::vector<Replaced>, KeyOrder> replaced_;  // oldest first
};

}  // namespace packfs
