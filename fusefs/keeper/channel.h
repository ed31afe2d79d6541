#pragma once

// What a keeper and its worker say to each other. A keeper outlives upgrades, so a later release
// must either understand all of this, and the shared memory, or raise kKeeperProtocol.

#include <optional>

#include "base/coding.h"
#include "base/descriptor.h"

namespace packfs {

inline constexpr uint64_t kKeeperProtocol = 1;
// A worker starts with its end of the channel as this descriptor.
inline constexpr int kChannelFd = 3;

// The descriptors that a keeper keeps, by these names.
namespace kept {
inline const std::string kDevice = "device";
inline const std::string kLock = "lock";
inline const std::string kRequests = "requests";
}  // namespace kept

struct KeeperMessage {
  enum class Kind : uint8_t {
    // From the keeper, in this order.
    kOrders,  // `number` is the protocol, and `text` what to mount
    kGo,      // `number` counts the workers before this one; `text` is why a replacement failed
    // From either side: the keeper passes these on to each later worker, before kGo.
    kKeep,  // a descriptor, named by `text`
    kMemo,  // `text`
    // From the worker.
    kStandingBy,  // it has understood its orders, and has touched nothing
    kServing,
    kStopping,  // so any later worker is to stop too
    kLeaving,   // it has stopped serving for good
    kFailed,    // with that errno and message
    kReplace,   // by the installed program; a refusal comes as kFailed on the descriptor
    kNotify,    // the descriptor will bring Notices, each answered when delivered
  };

  Kind kind = Kind::kOrders;
  uint64_t number = 0;
  std::string text;
  PACKFS_FIELDS(kind, number, text)

  Descriptor attached{-1};
};

// Both ends of a new channel.
Result<std::pair<Descriptor, Descriptor>> make_channel();
// These fail once the other end is closed. Thread-safe.
bool send_to(int channel, const KeeperMessage& message, int attach = -1);
std::optional<KeeperMessage> receive_from(int channel);

}  // namespace packfs
