#include "fusefs/keeper/keeper_link.h"

#include <sys/prctl.h>

#include "base/process.h"
#include "base/shared_memory.h"

namespace packfs {

Result<std::string> KeeperLink::read_orders() {
  const auto orders = receive_from(kChannelFd);
  if (!orders) return fail(EINVAL, "only the keeper of a mount starts a worker");
  channel_ = kChannelFd;
  if (orders->number != kKeeperProtocol)
    return fail(ENOTSUP, "it cannot work for a keeper of another version; mount the store again");
  fcntl(kChannelFd, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_NAME, "packfs");  // some kernels name it after the program's descriptor
  keeper_pid = getppid();
  return orders->text;
}

Status KeeperLink::stand_by() {
  using enum KeeperMessage::Kind;
  tell(kStandingBy);
  while (auto message = receive_from(channel_)) {
    if (message->kind == kKeep) inherited_[message->text] = std::move(message->attached);
    if (message->kind == kMemo) memos_.push_back(message->text);
    if (message->kind != kGo) continue;
    earlier_workers_ = message->number;
    refusal_ = message->text;
    return {};
  }
  return fail(EIO, "the keeper has ended");
}

Descriptor KeeperLink::inherit(const std::string& name) { return std::move(inherited_[name]); }

void KeeperLink::keep(const std::string& name, int descriptor) const {
  if (descriptor >= 0) send_to(channel_, {KeeperMessage::Kind::kKeep, 0, name}, descriptor);
}

Descriptor KeeperLink::memory(const std::string& name) {
  Descriptor file = inherit(name);
  if (!file) keep(name, (file = SharedMemory::create()).get());
  return file;
}

void KeeperLink::tell(KeeperMessage::Kind kind, std::string text, uint64_t number) const {
  send_to(channel_, {kind, number, std::move(text)});
}

Result<Descriptor> KeeperLink::open_channel(KeeperMessage::Kind kind) const {
  auto [ours, theirs] = TRY(make_channel());
  send_to(channel_, {kind}, theirs.get());
  return std::move(ours);
}

Status KeeperLink::notify(const Notices& notices) {
  std::unique_lock lock(mutex_);
  if (idle_channels_.empty())
    idle_channels_.push_back(TRY(open_channel(KeeperMessage::Kind::kNotify)));
  Descriptor channel = std::move(idle_channels_.back());
  idle_channels_.pop_back();
  lock.unlock();
  send_to(channel.get(), {KeeperMessage::Kind::kNotify, 0, notices.bytes()});
  if (!receive_from(channel.get())) return fail(EIO, "the keeper does not notify the kernel");
  lock.lock();
  idle_channels_.push_back(std::move(channel));
  return {};
}

void KeeperLink::stop_notifying() {
  const std::lock_guard lock(mutex_);
  idle_channels_.clear();
}

Error KeeperLink::ask_to_be_replaced() const {
  const auto channel = open_channel(KeeperMessage::Kind::kReplace);
  if (!channel) return channel.error();
  if (const auto refusal = receive_from(channel->get())) return {EIO, refusal->text};
  while (true) pause();  // the kill is on its way
}

}  // namespace packfs
