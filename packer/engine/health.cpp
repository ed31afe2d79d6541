#include "packer/engine/health.h"

namespace packfs {

Result<std::set<std::string>> objects_in_use(const State& state) {
  std::set<std::string> names;
  for (const Run::Pointer& run : state.timeline().runs()) names.insert(run->name());
  for (const Container& container : TRY(all_objects(state))) {
    names.insert(container_format::object_name(container));
  }
  return names;
}

std::map<std::string, std::string> Health::damage() const {
  auto found = notes().all();
  if (found.empty()) return found;
  if (const auto in_use = objects_in_use(*reader_.newest_known())) {
    std::erase_if(found, [&](const auto& note) {
      return note.first.find('/') != std::string::npos && !in_use->contains(note.first);
    });
  }
  return found;
}

Result<std::vector<Container>> Health::damaged_containers() const {
  std::vector<Container> containers;
  for (const auto& [subject, cause] : notes().all()) {
    const auto name = container_format::parse_name(base_name(subject));
    if (!name || holds_leaves(name->id)) continue;
    if (auto record = TRY(find_record<Container>(*committed_.state(), container_key(name->id))))
      containers.push_back(std::move(*record));
  }
  return containers;
}

void Health::drop_lapsed_notes() {
  const auto noted = notes().all();
  if (noted.empty()) return;
  const auto standing = damage();
  for (const auto& [subject, cause] : noted) {
    if (!standing.contains(subject)) notes().remove(subject);
  }
}

std::vector<std::string> Health::problems() const {
  std::vector<std::string> problems;
  for (const auto& probe : probes_) {
    if (std::string problem = probe(); !problem.empty()) problems.push_back(std::move(problem));
  }
  if (const auto found = damage(); !found.empty()) {
    const std::string more =
        found.size() > 1 ? fmt::format(", and in {} more", found.size() - 1) : "";
    problems.push_back(fmt::format("damage was found ({}){}; 'packfs check --data' names the files",
                                   found.begin()->second, more));
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [work, cause] : failures_)
    problems.push_back(fmt::format("{} fails: {}", work, cause));
  return problems;
}

void Health::report(const std::string& work, const Status& outcome) {
  const std::lock_guard lock(mutex_);
  failures_.erase(work);
  if (!outcome) failures_[work] = outcome.error().message;
}

void Health::report_lost_data(const std::set<Ino>& files) {
  notes().add(DamageNotes::kTree, "data was damaged in the log");
  const std::lock_guard lock(mutex_);
  for (const Ino ino : files) untold_losses_.add(ino);
  untold_losses_.add(kAnyFile);
}

Status Health::tell_lost_data(Ino ino, std::atomic<int>* told) {
  const std::lock_guard lock(mutex_);
  if (untold_losses_.find(ino) == nullptr && untold_losses_.find(kAnyFile) == nullptr) return {};
  if (told != nullptr) *told = EIO;
  untold_losses_.erase(ino);
  untold_losses_.erase(kAnyFile);
  return fail(EIO, "fsync fails because written data was lost; run 'packfs check'");
}

}  // namespace packfs
