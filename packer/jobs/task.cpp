#include "packer/jobs/task.h"

#include "index/tree/path.h"
#include "packer/engine/storage/container_check.h"
#include "packer/replication/follower.h"
#include "packer/transfer/new_files.h"

namespace packfs {
namespace {

using FilesByDirectory = std::map<std::string, LeafFiles>;

// Returns the plain files of a batch, and puts the rest into the parcel.
FilesByDirectory sort_out(const Batch& batch, Parcel& parcel) {
  FilesByDirectory plain;
  const PackedContainer* last = nullptr;
  for (Decoder in(batch.arrivals); !in.rest().empty();) {
    const Arrival arrival = Arrival::decode_from(in);
    bool in_leaf = false;
    for (const Extent& extent : arrival.extents) {
      const auto [container, packed] = batch.find_content(extent.content);
      if (std::exchange(last, container) != container) parcel.containers.push_back(last->record);
      in_leaf = arrival.extents.size() == 1 && is_plain(arrival.item, *packed);
      if (in_leaf) {
        plain[std::string(directory_of(arrival.item.path))].push_back(
            leaf_file_of(arrival.item, *packed));
      } else {
        parcel.contents.push_back(*packed);
      }
    }
    if (!in_leaf) arrival.encode_to(arrival.item.link_to ? parcel.hard_links : parcel.arrivals);
  }
  return plain;
}

// Returns the leaves, end to end.
Result<std::string> make_leaves(FilesByDirectory plain, const Settings& settings, Parcel& parcel) {
  std::string bytes;
  for (auto& [directory, files] : plain) {
    if (!settings.makes_leaves() || files.size() < settings.fewest_leaf_files()) {
      for (const LeafFile& file : files) {
        const auto [arrival, packed] = arrival_of(directory, file);
        arrival.encode_to(parcel.arrivals);
        parcel.contents.push_back(packed);
      }
      continue;
    }
    for (std::span<LeafFile> rest = files; !rest.empty();) {
      const auto some = rest.first(files_for_next_leaf(rest.size(), settings.leaf_files));
      rest = rest.subspan(some.size());
      for (Cookie number = kFirstId; LeafFile & file : some) file.ino = file.cookie = number++;
      const std::string leaf = TRY(encode_leaf_and_check(some));
      parcel.leaves.push_back({directory, bytes.size(), leaf.size()});
      bytes += leaf;
    }
  }
  return bytes;
}

Result<Parcel> make_parcel(Volume& volume, const Batch& batch) {
  Parcel parcel;
  const std::string leaves = TRY(make_leaves(sort_out(batch, parcel), volume.settings(), parcel));
  if (leaves.empty()) return parcel;
  CommittedState& committed = volume.committed();
  const Container& object =
      parcel.leaf_object.emplace(Container{.id = committed.new_container_id() | kHoldsLeaves,
                                           .generation = parcel.containers.back().generation,
                                           .stored_bytes = leaves.size(),
                                           .frames = parcel.leaves.size(),
                                           .seek_table_hash = checksum(leaves),
                                           .weight = leaves.size()});
  TRY(put_object(committed.store(), container_format::object_name(object), leaves));
  TRY(check_container(committed.store(), object, /*data=*/true));
  return parcel;
}

Status hand_in(Volume& volume, const Parcel& parcel, Receipt& receipt) {
  if (parcel.arrivals.empty() && parcel.leaves.empty() && parcel.hard_links.empty() &&
      parcel.failures.empty())
    return {};
  receipt.parcels.push_back(new_parcel_name(receipt.job, volume.now().seconds));
  return put_object(volume.committed().store(), receipt.parcels.back(),
                    TRY(encode_job_record(parcel)));
}

}  // namespace

Result<Receipt> run_task(Volume& volume, JobId job, Source& source, Proof proof, unsigned threads,
                         const Progress& progress) {
  const JobPlan plan = TRY(read_job(volume, job));
  ImportOptions options = plan.import_options();
  options.proof = proof;
  options.threads = threads;
  volume.committed().number_containers_from(random_first_container(job));
  Receipt receipt{.job = job, .first_content = volume.committed().new_content_ids(0)};

  Follower follower(volume);
  const BatchReceiver receiver{[&](const Progress& /*waiting*/) -> Status {
                                 // An attempt that has outlived its job stops, and none reads what
                                 // the writer will delete.
                                 TRY(read_job(volume, job));
                                 TRY(follower.follow(/*even_if_forked=*/true));
                                 return {};
                               },
                               [&](const Batch& batch, auto&&...) -> Status {
                                 return hand_in(volume, TRY(make_parcel(volume, batch)), receipt);
                               }};
  Parcel last;
  const Complaint complain = [&](const std::string& path, const std::string& cause) -> Status {
    if (!plan.keep_going) return fail(EIO, "{}: {}", printable(path), cause);
    last.failures.push_back({path, cause});
    return {};
  };
  ImportReport report;
  TRY(pack_source(volume, source, options, receiver, progress, complain, report));
  TRY(hand_in(volume, last, receipt));
  receipt.contents = volume.committed().new_content_ids(0) - receipt.first_content;
  receipt.unchanged = report.unchanged;
  receipt.skipped = report.skipped;
  return receipt;
}

}  // namespace packfs
