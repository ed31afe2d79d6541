#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "fusefs/keeper/channel.h"
#include "fusefs/keeper/notices.h"

namespace packfs {

// A worker's side of the channel to its keeper. Thread-safe once it has gone to work.
class KeeperLink {
 public:
  // Fails unless this process was started by a keeper that it understands.
  Result<std::string> read_orders();
  // Says that the orders are understood, and waits until the last worker is gone.
  Status stand_by();

  uint64_t earlier_workers() const { return earlier_workers_; }
  // Why the last replacement of a worker has failed; "" if it has not.
  const std::string& refusal() const { return refusal_; }
  // What earlier workers have asked to be remembered.
  const std::vector<std::string>& memos() const { return memos_; }

  // What an earlier worker has left under that name, if any. It can be taken once.
  Descriptor inherit(const std::string& name);
  void keep(const std::string& name, int descriptor) const;
  // Inherited, or else new and kept.
  Descriptor memory(const std::string& name);
  void tell(KeeperMessage::Kind kind, std::string text = "", uint64_t number = 0) const;

  // Has the keeper deliver these, and waits for that.
  Status notify(const Notices& notices);
  // Closes the channels for those, after the last.
  void stop_notifying();
  // Returns only if the installed program cannot take this one's place.
  Error ask_to_be_replaced() const;

 private:
  Result<Descriptor> open_channel(KeeperMessage::Kind kind) const;

  int channel_ = -1;
  uint64_t earlier_workers_ = 0;
  std::string refusal_;
  std::vector<std::string> memos_;
  std::map<std::string, Descriptor> inherited_;

  std::mutex mutex_;
  // One for each notification under way, since one may wait for a request that sends another.
  std::vector<Descriptor> idle_channels_;
};

}  // namespace packfs
