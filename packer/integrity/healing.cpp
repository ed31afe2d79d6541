#include "packer/integrity/healing.h"

#include <algorithm>

#include "base/logging.h"
#include "packer/engine/storage/container_check.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/leaf_upkeep.h"
#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

using Verify = std::function<Status(const std::shared_ptr<const Readable>&)>;

Verify verifier_of(const Container& object) {
  return [object](const auto& stored) { return check_container(stored, object, /*data=*/true); };
}
Verify verifier_of(const Run::Pointer& run) {
  return [run](const auto& stored) { return run->verify_copy(*stored); };
}

// Nothing pins the object, so it may go at any time.
Status protect_if_sound(Safeguards& safeguards, const Safeguards::Guarded& place,
                        const std::string& name, const Verify& verify) {
  const auto attempt = [&]() -> Status {
    TRY(verify(TRY(place.objects->open_uncached(name))));
    TRY(safeguards.replace_healing());
    if (safeguards.healing().contains(name) || TRY(place.parity->is_protected(name))) return {};
    log_debug("writing the parity of " + name);
    return place.parity->protect(name);
  };
  const Status done = attempt();
  return done.failed_with(kDamaged) || done.failed_with(ENOENT) || done.failed_with(ESTALE)
             ? Status()
             : done;
}

Status verify_parity_of(Safeguards& safeguards, const std::string& name, const Verify& verify) {
  for (const Safeguards::Guarded& place : safeguards.places()) {
    if (place.parity->percent() > 0 && !TRY(place.parity->is_protected(name)))
      TRY(protect_if_sound(safeguards, place, name, verify));
  }
  return {};
}

Result<std::map<std::string, Verify>> verifiers_by_name(const State& state) {
  std::map<std::string, Verify> verifiers;
  for (const Container& object : TRY(all_objects(state)))
    verifiers[container_format::object_name(object)] = verifier_of(object);
  for (const Run::Pointer& run : state.timeline().runs()) {
    for (const std::string& name : run_format::object_names(run->range()))
      verifiers[name] = verifier_of(run);
  }
  return verifiers;
}

Status add_missing_parity(WritableVolume& volume, const Progress& progress) {
  TRY(volume.safeguards().tend_key_files());
  for (const Safeguards::Guarded& place : volume.safeguards().places()) {
    const std::vector<std::string> unprotected = TRY(place.parity->take_stock());
    if (unprotected.empty()) continue;
    const auto verifiers = TRY(verifiers_by_name(*volume.state()));
    for (const std::string& name : unprotected) {
      TRY(progress("adding parity", 0, 0));
      if (volume.space().is_low()) return fail(ENOSPC, "there is no room for parity");
      if (const auto found = verifiers.find(name); found != verifiers.end())
        TRY(protect_if_sound(volume.safeguards(), place, name, found->second));
    }
  }
  return {};
}

Result<bool> is_in_use(const WritableVolume& volume, const std::string& name) {
  const State::Pointer state = volume.state();
  if (const auto parsed = container_format::parse_name(base_name(name))) {
    const auto object = TRY(find_record<Container>(*state, container_key(parsed->id)));
    return object && container_format::object_name(*object) == name;
  }
  return std::ranges::any_of(state->timeline().runs(), [&](const Run::Pointer& run) {
    return std::ranges::count(run_format::object_names(run->range()), name) > 0;
  });
}

// Returns whether to try again if the object is still in use. A seal may meanwhile make new copies
// of a container's bytes; all else that keeps an object is damage beyond healing.
Result<bool> write_under_new_name(WritableVolume& volume, const std::string& name,
                                  const Progress& progress) {
  const auto parsed = container_format::parse_name(base_name(name));
  if (!parsed) {
    TRY(renew_timeline(volume, progress));
    return false;
  }
  const Container object = TRY(load_container(*volume.state(), parsed->id));
  if (holds_leaves(object.id)) {
    TRY(move_leaves_out(volume, {&object, 1}, progress));
    return false;
  }
  RepackReport report;
  TRY(move_contents_out({volume, progress, report}, object));
  return report.damaged_containers.empty();
}

}  // namespace

Status complete_parity(WritableVolume& volume, const Progress& progress) {
  if (!volume.safeguards().parity_needs_care()) return {};
  Status done = add_missing_parity(volume, progress);
  if (!done) volume.safeguards().put_care_off();
  // A full disk is a problem of its own.
  return done.failed_with(ENOSPC) ? Status() : done;
}

Status verify_parity(WritableVolume& volume, const Container& object) {
  return verify_parity_of(volume.safeguards(), container_format::object_name(object),
                          verifier_of(object));
}

Status verify_parity(WritableVolume& volume, const Run::Pointer& run) {
  for (const std::string& name : run_format::object_names(run->range()))
    TRY(verify_parity_of(volume.safeguards(), name, verifier_of(run)));
  return {};
}

Status finish_healing(WritableVolume& volume, const Progress& progress) {
  if (volume.url().empty()) return volume.safeguards().replace_healing();
  for (const auto& [name, text] : volume.safeguards().healing()) {
    const bool again =
        TRY(is_in_use(volume, name)) && TRY(write_under_new_name(volume, name, progress));
    if (!TRY(is_in_use(volume, name))) {
      volume.safeguards().note_healed(name, text);
    } else if (!again) {
      volume.safeguards().give_up_healing(name, name + " cannot be healed; run 'packfs check'");
    }
  }
  return {};
}

Status renew_timeline(WritableVolume& volume, const Progress& progress) {
  TRY(volume.committer().commit(CommitKind::kRepair, [](CommitBuilder& commit) {
    commit.force();
    return Status();
  }));
  return write_checkpoint(volume, progress);
}

}  // namespace packfs
