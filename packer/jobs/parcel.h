#pragma once

// What the tasks of a job hand in (docs/store-format.md). Its contents have the ids that the task
// counted for itself, which the commit shifts to ids of the store.

#include "packer/format/job_names.h"
#include "packer/transfer/import_committer.h"

namespace packfs {

// An object that describes about a container's worth of files.
struct Parcel {
  struct Leaf {
    std::string directory;
    uint64_t offset = 0;
    uint64_t stored_bytes = 0;
    PACKFS_FIELDS(directory, offset, stored_bytes)
  };
  struct Failure {
    std::string path;  // in the source
    std::string cause;
    PACKFS_FIELDS(path, cause)
  };

  std::vector<Container> containers;
  std::optional<Container> leaf_object;
  std::vector<Leaf> leaves;
  // What is in no leaf.
  std::string arrivals;
  std::vector<PackedContent> contents;
  std::string hard_links;  // arrivals too, which need all the others first
  std::vector<Failure> failures;

  PACKFS_FIELDS(containers, leaf_object, leaves, arrivals, contents, hard_links, failures)
};

// What one attempt at a task has done. Only the attempts whose receipts reach the commit count.
struct Receipt {
  JobId job = 0;
  std::vector<std::string> parcels;
  ContentId first_content = 0;
  uint64_t contents = 0;
  uint64_t unchanged = 0;
  uint64_t skipped = 0;

  PACKFS_FIELDS(job, parcels, first_content, contents, unchanged, skipped)
};

// The reverse of leaf_file_of.
std::pair<Arrival, PackedContent> arrival_of(const std::string& directory, const LeafFile& file);

// Markers, parcels and receipts are each one frame, with a version and then the record.
Result<std::string> frame_job_record(std::string_view record);
Result<std::string> unframe_job_record(std::string_view frame);

template <class Record>
Result<std::string> encode_job_record(const Record& record) {
  return frame_job_record(encode(record));
}

template <class Record>
Result<Record> decode_job_record(std::string_view frame) {
  return decode<Record>(TRY(unframe_job_record(frame)));
}

template <class Record>
Result<Record> read_job_record(ObjectStore& store, const std::string& name) {
  const auto object = TRY(store.open_uncached(name));
  auto record = decode_job_record<Record>(TRY(object->read_exactly(0, TRY(object->size()))));
  if (record.failed_with(kDamaged)) return fail(kDamaged, "{} is damaged", name);
  return record;
}

}  // namespace packfs
