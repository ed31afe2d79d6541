#include "index/tree/keys.h"

namespace packfs::keys {
namespace {

// The NUL keeps one key from being the start of another, which history's order needs.
std::string named(Ino ino, Part part, std::string_view name) {
  return parts(ino, part).append(name) += '\0';
}

}  // namespace

std::string numbered(std::string_view prefix, uint64_t number) {
  std::string key(prefix);
  put_ordered(key, number);
  return key;
}

uint64_t number_after(std::string_view prefix, std::string_view key) {
  return Decoder(key.substr(prefix.size())).ordered();
}

std::string parts(Ino ino, Part part) { return numbered(kTree, ino) + static_cast<char>(part); }
std::string inode(Ino ino) { return parts(ino, Part::kInode); }
std::string name(Ino directory, std::string_view name) {
  return named(directory, Part::kName, name);
}
std::string xattr(Ino ino, std::string_view name) { return named(ino, Part::kXattr, name); }
std::string link(Ino ino, Link link) {
  return numbered(numbered(parts(ino, Part::kLink), link.parent), link.cookie);
}
std::string entry(Ino directory, Cookie cookie) {
  return numbered(parts(directory, Part::kEntry), cookie);
}
std::string extent(Ino ino, uint64_t end) { return numbered(parts(ino, Part::kExtent), end); }
std::string orphan(Ino ino) { return numbered(parts(0, Part::kOrphan), ino); }
std::string totals() { return parts(0, Part::kTotals); }

Link TreeKey::link() const {
  Decoder in(rest);
  return {in.ordered(), in.ordered()};
}

TreeKey parse_tree(std::string_view key) {
  Decoder in(key.substr(kTree.size()));
  return {in.ordered(), static_cast<Part>(in.fixed(1)), in.rest()};
}

std::string history_prefix(std::string_view tree_prefix) {
  return std::string(kHistory).append(tree_prefix.substr(kTree.size()));
}

std::string history(std::string_view tree_key, CommitNumber ended) {
  std::string key = history_prefix(tree_key);
  put_fixed(key, ended, sizeof ended);
  return key;
}

HistoryKey parse_history(std::string_view key) {
  Decoder in(key.substr(kHistory.size()));
  const std::string_view middle = in.bytes(in.rest().size() - sizeof(CommitNumber));
  return {std::string(kTree).append(middle), in.fixed(sizeof(CommitNumber))};
}

}  // namespace packfs::keys
