#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "packer/format/log_reader.h"

namespace packfs {

// The writing end of the log. Thread-safe, but the caller serializes append and rotate.
//
// After a failed sync nobody knows what the disk holds, so appends and syncs fail until a commit
// has taken over all of the log and drop_before has been told.
class Log {
 public:
  // Makes the directory of an empty log, if there is none.
  static Status create(Disk& disk, const std::string& directory);

  // Goes on after a replay of `reader`, which began at `from`: cuts off what follows the last
  // record and makes the rest durable.
  static Result<std::unique_ptr<Log>> resume(Disk& disk, std::string directory,
                                             const log_format::Owner& owner,
                                             const LogReader& reader, uint64_t from,
                                             const LogExtent& extent);

  // The position of the next record.
  uint64_t end() const;
  // On return the record is in the file. A failure adds nothing.
  Status append(std::string_view changes, std::string_view data);
  // Makes all earlier appends durable. Callers that wait together share one sync.
  Status sync();
  // Starts a new segment at end().
  Status rotate();
  // Deletes the segments before `position`, which a durable commit covers. With `keep_files` they
  // are renamed instead, for a person to look at.
  Status drop_before(uint64_t position, bool keep_files);

  // Covers every record appended and not dropped so far.
  std::shared_ptr<const LogReader> reader() const;
  std::optional<Error> failure() const;

 private:
  Log(Disk& disk, std::string directory, log_format::Owner owner)
      : disk_(disk), directory_(std::move(directory)), owner_(std::move(owner)) {}

  std::string segment_path(uint64_t start) const;
  Status rewrite_tail(const LogReader::Segments& segments);
  Status sync_up_to(uint64_t wanted);
  void pad();
  Status sync_files(const LogReader& reader, bool names);

  Disk& disk_;
  const std::string directory_;
  const log_format::Owner owner_;

  std::mutex sync_mutex_;  // before mutex_; guards mark_
  std::shared_ptr<File> mark_;

  mutable std::mutex mutex_;
  std::shared_ptr<const LogReader> reader_;
  uint64_t end_ = 0;
  uint64_t padded_end_ = 0;  // of the zeros that follow end_ in its segment, if it is beyond that
  uint64_t synced_ = 0;      // changed with both mutexes held
  bool names_synced_ = true;
  bool syncing_ = false;
  std::condition_variable sync_ended_;
  std::optional<Error> failure_;
};

}  // namespace packfs
