#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "packer/interchange/source_pace.h"
#include "packer/interchange/walk_step.h"

namespace packfs {

// The steps that a walk has before it, and threads that prepare the nearest: they open and list
// directories, and open and read files. Whatever they have not reached, or have failed at, the
// walker does in its turn, so every failure that is reported is the walker's own.
//
// What is prepared takes about 64 MiB and a quarter of the process's descriptors at most. With
// kAutomaticJobs, no thread starts until the source is slow. Only one thread may call it.
class LookAhead {
 public:
  // `options` must outlive it.
  explicit LookAhead(const WalkOptions& options)
      : options_(options), wants_bytes_(!options.opens_late) {}
  ~LookAhead();

  // Takes out the first step, and waits if that is being prepared. Nothing at the end. The steps
  // that follow a prepared kEnter are in the list already.
  std::optional<WalkStep> take();
  void put_first(WalkSteps steps);

  // For the walker's own calls on the source.
  SourcePace& pace() { return pace_; }
  // Of the next file that is examined.
  SourceFile::Depth depth() const;
  // While the walker passes files over, they are not read ahead.
  void want_bytes(bool wanted) { wants_bytes_.store(wanted, std::memory_order_relaxed); }

 private:
  struct Slot {
    enum State { kWaiting, kPreparing, kPrepared };

    WalkStep step;
    State state = kWaiting;
    uint64_t weight = 0;  // what it holds, or may come to hold while it is being prepared
  };
  using Slots = std::list<Slot>;

  // These need the mutex.
  void insert(Slots::iterator before, WalkSteps steps);
  Slots::iterator next_to_prepare();
  void set_weight(Slot& slot, uint64_t weight);
  void call_for_help();
  void start_threads();

  void help();
  void prepare_files(WalkStep& step);
  WalkSteps prepare_directory(WalkStep& step);

  bool helps() const;
  size_t jobs() const;

  const WalkOptions& options_;
  SourcePace pace_;
  std::atomic<bool> wants_bytes_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable first_prepared_;
  Slots slots_;
  uint64_t weight_ = 0;
  uint64_t most_weight_ = 0;  // 0 until the threads start
  size_t idle_threads_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace packfs
