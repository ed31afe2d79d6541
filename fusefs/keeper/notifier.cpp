#include "fusefs/keeper/notifier.h"

#include <poll.h>

#include <thread>

#include "base/exceptions.h"
#include "base/logging.h"
#include "fusefs/keeper/channel.h"
#include "fusefs/keeper/notices.h"
#include "fusefs/keeper/request_slots.h"

namespace packfs {

void Notifier::serve(Descriptor channel, int device) {
  const auto relay = [](const Descriptor& from, Descriptor to, const auto& /*running*/) {
    while (const auto notice = receive_from(from.get())) {
      Notices::deliver(to.get(), notice->text);
      send_to(from.get(), {KeeperMessage::Kind::kNotify});
    }
  };
  log_failure(catching([&] {
    std::thread(relay, std::move(channel), Descriptor::copy_of(device), threads_).detach();
    return Status();
  }));
}

void Notifier::drain(int device, int request_memory) const {
  if (threads_.use_count() == 1) return;
  RequestSlots slots(Descriptor::copy_of(request_memory));
  while (threads_.use_count() > 1) {
    RequestSlot& slot = slots.take();
    pollfd incoming{device, POLLIN};
    if (slot.header().len == 0 && poll(&incoming, 1, 1) > 0)
      std::ignore = read(device, slot.bytes.data(), slot.bytes.size());
    const fuse_out_header refusal{sizeof refusal, -ENOTCONN, slot.header().unique};
    if (slot.header().len != 0) std::ignore = write(device, &refusal, sizeof refusal);
    slot.clear();
    slots.give_back(slot);
  }
}

}  // namespace packfs
