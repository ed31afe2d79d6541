#pragma once

#include <functional>
#include <map>
#include <memory>

#include "base/disk.h"
#include "packer/format/log_format.h"

namespace packfs {

// What a replay found.
struct LogExtent {
  uint64_t synced = 0;  // known to have been durable
  uint64_t end = 0;     // after the last record
  uint64_t lost_bytes = 0;
};

// A fixed set of open segments. They stay readable after the log drops them. Thread-safe.
class LogReader {
 public:
  using Segments = std::map<uint64_t, std::shared_ptr<File>>;  // by start
  using Visitor = std::function<Status(uint64_t position, const log_format::RecordHead& head)>;

  LogReader(log_format::Owner owner, Segments segments)
      : owner_(std::move(owner)), segments_(std::move(segments)) {}

  // Opens the segments that start at `from` or later.
  static Result<LogReader> open(Disk& disk, const std::string& directory,
                                const log_format::Owner& owner, uint64_t from, OpenMode mode);

  // The data of the record at `position`, checked. `likely_bytes` saves a read if it is enough.
  Result<std::string> read_data(uint64_t position, uint64_t likely_bytes) const;

  // Visits the records from `from` on. A bad record in the unsynced tail is the end. Below the
  // synced position (`mark`, or that of a later record) one with bad data is visited all the
  // same; one with no sound head fails with kDamaged, or with `skip_damage` is counted as lost.
  Result<LogExtent> replay(uint64_t from, uint64_t mark, bool skip_damage,
                           const Visitor& visit) const;

  const log_format::Owner& owner() const { return owner_; }
  const Segments& segments() const { return segments_; }

 private:
  struct Found {
    uint64_t position;  // of the record
    log_format::RecordHead head;
  };

  Result<std::string> read(uint64_t position, uint64_t count) const;
  Result<std::optional<log_format::RecordHead>> head_at(uint64_t position,
                                                        std::string_view known) const;
  // The record of the first sound head in [from, until).
  Result<std::optional<Found>> search(uint64_t from, uint64_t until) const;
  // From either copy. `known` are bytes from `position` on, if any were read already.
  Result<std::optional<log_format::RecordHead>> record_at(uint64_t position,
                                                          std::string_view known) const;
  Result<std::string> checked_data(uint64_t position, const log_format::RecordHead& head,
                                   std::string_view known) const;
  // With its plain changes. Nothing if those are not authentic.
  std::optional<log_format::RecordHead> unsealed(uint64_t position,
                                                 log_format::RecordHead head) const;
  Result<uint64_t> synced_by_records(uint64_t from, uint64_t until) const;
  Result<uint64_t> stored_end() const;

  log_format::Owner owner_;
  Segments segments_;
};

// The mark in a log's directory. Fails with kDamaged if there is no log.
Result<uint64_t> read_log_mark(Disk& disk, const std::string& directory, uint64_t store_id);

}  // namespace packfs
