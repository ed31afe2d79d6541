#include "packer/jobs/job.h"

#include "base/logging.h"
#include "base/random.h"
#include "packer/jobs/parcel.h"
#include "packer/replication/remote_backends.h"

namespace packfs {
namespace {

// A writer that has been taken over may not know it yet.
Status confirm_writer(Volume& volume) {
  const auto* staged = dynamic_cast<const StagedBackend*>(&volume.backend());
  return staged != nullptr ? staged->remote().confirm(staged->lease().record) : Status();
}

Status remove_parcels(Volume& volume, const RunningJobs& running) {
  ObjectStore& store = common_store(volume);
  const auto is_needless = [&](std::string_view name) {
    const auto object = parse_job_object(name);
    return object && !running.ids.contains(object->job);
  };
  const std::vector<DirectoryEntry> entries = TRY(store.list(kJobFolder));
  TRY(confirm_writer(volume));
  for (const DirectoryEntry& entry : entries) {
    if (is_needless(entry.name)) TRY(store.remove(kJobFolder + "/" + entry.name));
  }
  // Servers may let a writer do all but this.
  log_failure(store.remove_unfinished(kJobFolder, is_needless));
  return {};
}

// The objects that no commit has. There are none if commits seem to be lost, since a stray may then
// hold the only copy.
Result<std::vector<container_format::Name>> find_strays(Volume& volume) {
  const State::Pointer state = volume.state();
  std::set<ContainerId> missing;
  for (const Container& object : TRY(all_objects(*state))) missing.insert(object.id);
  // First, as objects move from there to the common store.
  if (auto* staged = dynamic_cast<StagedStore*>(&volume.committed().store())) {
    for (const auto& [name, bytes] : TRY(list_objects(staged->local()))) missing.erase(name.id);
  }
  std::vector<container_format::Name> strays;
  for (const auto& [name, bytes] : TRY(list_objects(common_store(volume)))) {
    missing.erase(name.id);
    if (name.generation <= state->commit() + 1 && TRY(state->get(container_key(name.id))).empty())
      strays.push_back(name);
  }
  if (!missing.empty()) strays.clear();
  return strays;
}

// Through the pins, which spare whatever a commit has or a reader still needs.
Status remove_packed(WritableVolume& volume, const RunningJobs& running) {
  ObjectStore& store = common_store(volume);
  const auto is_over = [&](ContainerId id) { return is_from_a_job(id) && !running.own(id); };
  for (const std::string& folder : container_format::kFolders) {
    log_failure(
        store.remove_unfinished(folder, [&](auto name) { return is_over(id_of_upload(name)); }));
  }
  for (const container_format::Name& name : TRY(find_strays(volume))) {
    if (is_over(name.id)) volume.committed().pins().offer(name);
  }
  return volume.committer().between_commits([](CommittedState& /*state*/) { return Status(); });
}

}  // namespace

ObjectStore& common_store(Volume& volume) {
  auto* staged = dynamic_cast<StagedStore*>(&volume.committed().store());
  return staged != nullptr ? staged->remote() : volume.committed().store();
}

Result<JobPlan> read_job(Volume& volume, JobId job) {
  const auto plan = read_job_record<JobPlan>(common_store(volume), job_marker_name(job));
  if (!plan.failed_with(ENOENT)) return plan;
  return fail(ESRCH,
              "the store has no running job {:016x}; it was committed or aborted, or 'packfs "
              "clean' found it silent for {}",
              job, format_duration(kSilentJobSeconds));
}

Result<std::vector<RunningJob>> list_jobs(Volume& volume) {
  std::map<JobId, int64_t> last_parcel;
  std::vector<RunningJob> jobs;
  for (const DirectoryEntry& entry : TRY(common_store(volume).list(kJobFolder))) {
    const auto object = parse_job_object(entry.name);
    if (!object) continue;
    last_parcel[object->job] = std::max(last_parcel[object->job], object->seconds);
    if (!object->is_marker) continue;
    // With a damaged marker no task can go on, so only its parcels tell its age.
    const auto plan = read_job(volume, object->job);
    if (plan.failed_with(ESRCH)) continue;
    jobs.push_back({object->job, {plan.failed_with(kDamaged) ? 0 : TRY(plan).begun_seconds}});
  }
  for (RunningJob& job : jobs)
    job.last_heard.seconds = std::max(job.last_heard.seconds, last_parcel[job.id]);
  return jobs;
}

Result<JobId> begin_job(WritableVolume& volume, JobPlan plan, const Progress& progress) {
  if (volume.settings().format < 2)
    return fail(ENOTSUP, "a job needs a store of format 2; run 'packfs upgrade' first");
  // Tasks must find the store, and a remote writer must have finished its look for leftovers.
  TRY(volume.flush(progress));
  TRY(confirm_writer(volume));
  // Jobs whose containers look alike would keep each other's leftovers, which does no other harm.
  const RunningJobs others = TRY(RunningJobs::in(common_store(volume)));
  JobId job = random_number();
  for (int tries = 0; tries < 100 && others.own(random_first_container(job)); ++tries)
    job = random_number();
  plan.begun_seconds = volume.now().seconds;
  TRY(put_object(common_store(volume), job_marker_name(job), TRY(encode_job_record(plan))));
  return job;
}

Status end_job(WritableVolume& volume, JobId job) {
  TRY(confirm_writer(volume));
  return common_store(volume).remove(job_marker_name(job));
}

Result<std::vector<RunningJob>> sweep_jobs(WritableVolume& volume) {
  std::vector<RunningJob> kept;
  RunningJobs running;
  for (const RunningJob& job : TRY(list_jobs(volume))) {
    if (volume.now().seconds - job.last_heard.seconds > kSilentJobSeconds) {
      TRY(end_job(volume, job.id));
    } else {
      kept.push_back(job);
      running.ids.insert(job.id);
    }
  }
  TRY(remove_parcels(volume, running));
  TRY(remove_packed(volume, running));
  return kept;
}

}  // namespace packfs
