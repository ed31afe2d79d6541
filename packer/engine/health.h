#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "base/shared_map.h"
#include "packer/engine/commit/committed_state.h"
#include "packer/engine/tree_reader.h"

namespace packfs {

// What is wrong with an open store. Thread-safe.
class Health {
 public:
  Health(CommittedState& committed, const TreeReader& reader)
      : committed_(committed), reader_(reader) {}

  // All that makes it unhealthy, as sentences.
  std::vector<std::string> problems() const;

  // Tells how the last try at some recurring work, such as "sealing", has ended.
  void report(const std::string& work, const Status& outcome);
  // Adds something to ask each time, which gives a sentence or "". Add all before any thread
  // starts.
  void watch(std::function<std::string()> probe) { probes_.push_back(std::move(probe)); }

  // The notes of damage that is not mended yet: causes by subject. A note about an object lapses
  // once the store no longer uses it.
  std::map<std::string, std::string> damage() const;
  // The containers among those.
  Result<std::vector<Container>> damaged_containers() const;
  // Deletes the notes that have lapsed. Only the writer may, as nobody else is sure of the newest
  // state.
  void drop_lapsed_notes();
  DamageNotes& notes() const { return committed_.damage(); }

  // Goes on with the untold losses in that shared memory, before any is reported here.
  void keep_losses_in(Descriptor memory) { untold_losses_ = SharedMap<bool>(std::move(memory)); }
  // Sealing has found bytes of these files damaged in the log.
  void report_lost_data(const std::set<Ino>& files);
  // Fails once for each such file, and for the first caller after a loss whichever file it names.
  // The errno is in `told` before the loss is forgotten.
  Status tell_lost_data(Ino ino, std::atomic<int>* told = nullptr);

 private:
  static constexpr Ino kAnyFile = 0;

  CommittedState& committed_;
  const TreeReader& reader_;
  std::vector<std::function<std::string()>> probes_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> failures_;  // by work
  SharedMap<bool> untold_losses_;
};

// The names of a state's containers and runs.
Result<std::set<std::string>> objects_in_use(const State& state);

}  // namespace packfs
