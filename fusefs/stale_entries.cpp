#include "fusefs/stale_entries.h"

#include <array>

namespace packfs {

struct StaleEntries::Block {
  std::atomic<uint64_t> used;
  std::array<char, 256 * kKiB - sizeof(uint64_t)> bytes;
};

StaleEntries::StaleEntries(Descriptor memory) : memory_(sizeof(Block), std::move(memory)) {}

StaleEntries::Block& StaleEntries::block(size_t index) {
  return *static_cast<Block*>(memory_.block(index));
}

void StaleEntries::note(Node node, std::string_view name) {
  const std::string entry = encode(node) + encode(std::string(name));
  while (block(last_block_).used + entry.size() > sizeof(Block::bytes)) ++last_block_;
  Block& last = block(last_block_);
  entry.copy(&last.bytes[last.used], entry.size());
  last.used += entry.size();
}

void StaleEntries::drop(const std::function<void(const Notices&)>& notify) {
  for (size_t index = 0; index < memory_.blocks(); ++index) {
    Decoder in({block(index).bytes.data(), block(index).used});
    while (!in.rest().empty()) {
      Notices notices;
      while (!in.rest().empty() && !notices.is_full()) {
        const Node node = in.varint();
        const std::string_view name = in.bytes(in.varint());
        name.empty() ? notices.inode(node) : notices.entry(node, name);
      }
      notify(notices);
    }
  }
  memory_.clear();
  last_block_ = 0;
}

}  // namespace packfs
