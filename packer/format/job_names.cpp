#include "packer/format/job_names.h"

#include "base/random.h"
#include "base/text.h"

namespace packfs {
namespace {

// Ids stay below 2^53, which every reader of JSON holds exactly.
constexpr ContainerId kFirstJobContainer = uint64_t{1} << 52;
constexpr uint64_t kContainersOfJob = uint64_t{1} << 44;
constexpr uint64_t kMostContainersOfTask = uint64_t{1} << 24;

ContainerId first_container_of(JobId job) {
  return kFirstJobContainer + job * kContainersOfJob % kFirstJobContainer;
}

}  // namespace

std::string job_marker_name(JobId job) { return fmt::format("{}/{:016x}.job", kJobFolder, job); }

std::string new_parcel_name(JobId job, int64_t seconds) {
  return fmt::format("{}/{:016x}.{}.{:016x}.parcel", kJobFolder, job, seconds, random_number());
}

std::optional<JobObject> parse_job_object(std::string_view name_in_folder) {
  const auto parts = split(name_in_folder, '.');
  if (parts.size() < 2 || parts[0].size() != 16) return std::nullopt;
  const auto job = parse_number(parts[0], 16), seconds = parse_number(parts[1]);
  if (!job || (!seconds && parts[1] != "job")) return std::nullopt;
  return JobObject{*job, !seconds, static_cast<int64_t>(seconds.value_or(0))};
}

ContainerId random_first_container(JobId job) {
  return first_container_of(job) + random_number() % (kContainersOfJob - kMostContainersOfTask);
}

bool is_from_a_job(ContainerId id) { return (id & ~kHoldsLeaves) >= kFirstJobContainer; }

bool may_belong_to(JobId job, ContainerId id) {
  return (id & ~kHoldsLeaves) - first_container_of(job) < kContainersOfJob;
}

ContainerId counter_after(ContainerId id) {
  return is_from_a_job(id) ? 0 : (id & ~kHoldsLeaves) + 1;
}

}  // namespace packfs
