#include "tests/model/reference.h"

#include <algorithm>

#include "tests/support/expect.h"

namespace packfs::model {
namespace {

using namespace change;

class Refusals {
 public:
  explicit Refusals(const Reference& tree) : tree_(tree) {}

  void operator()(const Create& create) { new_name(create.parent, create.name); }

  void operator()(const HardLink& link) {
    new_name(link.parent, link.name);
    when(is_directory(link.ino), EPERM);
    when(node(link.ino).links == 0, ENOENT);
  }

  void operator()(const Adopt& link) {
    new_name(link.parent, link.name);
    when(node(link.ino).links > 0 || !S_ISREG(node(link.ino).mode), EPERM);
  }

  void operator()(const Remove& remove) {
    if (const Ino ino = existing(remove.parent, remove.name)) unlink(ino, remove.directory);
  }

  void operator()(const Rename& rename) {
    directory(rename.new_parent);
    const Ino source = existing(rename.parent, rename.name);
    const Ino target = tree_.find(rename.new_parent, rename.new_name);
    when(target != 0 && rename.mode == Rename::Mode::kNoReplace, EEXIST);
    when(target == 0 && rename.mode == Rename::Mode::kExchange, ENOENT);
    if (source == 0 || source == target) return;
    when(contains(source, rename.new_parent), EINVAL);
    if (target == 0) return;
    if (rename.mode == Rename::Mode::kExchange) {
      when(contains(target, rename.parent), EINVAL);
    } else {
      unlink(target, is_directory(source));
    }
  }

  void operator()(const SetAttributes& set) {
    if (set.size) file(set.ino);
  }

  void operator()(const Write& write) { file(write.ino); }

  void operator()(const SetXattr& set) {
    const bool exists = node(set.ino).xattrs.contains(set.name);
    when(exists && set.mode == SetXattr::Mode::kMustBeNew, EEXIST);
    when(!exists && set.mode == SetXattr::Mode::kMustExist, ENODATA);
  }

  void operator()(const Reclaim& reclaim) { when(node(reclaim.ino).links > 0, EBUSY); }

  std::set<int> codes;

 private:
  const Node& node(Ino ino) const { return tree_.nodes.at(ino); }
  bool is_directory(Ino ino) const { return S_ISDIR(node(ino).mode); }

  bool contains(Ino top, Ino ino) const {
    return top == ino || std::ranges::any_of(node(top).entries, [&](const auto& entry) {
             return contains(entry.second, ino);
           });
  }

  void when(bool wrong, int code) {
    if (wrong) codes.insert(code);
  }

  void file(Ino ino) { when(!S_ISREG(node(ino).mode), is_directory(ino) ? EISDIR : EINVAL); }

  void directory(Ino ino) {
    when(!is_directory(ino), ENOTDIR);
    when(node(ino).links == 0, ENOENT);
  }

  void new_name(Ino parent, const std::string& name) {
    directory(parent);
    when(tree_.find(parent, name) != 0, EEXIST);
  }

  Ino existing(Ino parent, const std::string& name) {
    directory(parent);
    when(tree_.find(parent, name) == 0, ENOENT);
    return tree_.find(parent, name);
  }

  void unlink(Ino ino, bool as_directory) {
    when(is_directory(ino) != as_directory, as_directory ? ENOTDIR : EISDIR);
    when(!node(ino).entries.empty(), ENOTEMPTY);
  }

  const Reference& tree_;
};

// Leaves link counts to be counted afterwards.
struct Effects {
  Reference& tree;
  std::string_view data;
  Time time;

  Node& changed(Ino ino) const {
    Node& node = tree.nodes.at(ino);
    node.ctime = time;
    return node;
  }

  Node& modified(Ino ino) const {
    changed(ino).mtime = time;
    return changed(ino);
  }

  // Inode 0 removes the entry.
  void bind(Ino parent, const std::string& name, Ino ino) const {
    if (const Ino old = tree.find(parent, name)) changed(old);
    modified(parent).entries.erase(name);
    if (ino == 0) return;
    modified(parent).entries[name] = ino;
    changed(ino);
  }

  void operator()(const Create& create) const {
    Node node{create.mode, create.uid, create.gid, 0, create.device, time, time, time};
    node.bytes = create.target;
    if (!S_ISLNK(node.mode)) node.mode &= ~create.umask;
    if (const Node& parent = tree.nodes.at(create.parent); (parent.mode & S_ISGID) != 0) {
      node.gid = parent.gid;
      if (S_ISDIR(node.mode)) node.mode |= S_ISGID;
    }
    tree.nodes[create.ino] = node;
    bind(create.parent, create.name, create.ino);
  }

  void operator()(const HardLink& link) const { bind(link.parent, link.name, link.ino); }
  void operator()(const Remove& remove) const { bind(remove.parent, remove.name, 0); }

  void operator()(const Rename& rename) const {
    const Ino source = tree.find(rename.parent, rename.name);
    const Ino target = tree.find(rename.new_parent, rename.new_name);
    if (source == target) return;
    bind(rename.parent, rename.name, rename.mode == Rename::Mode::kExchange ? target : 0);
    bind(rename.new_parent, rename.new_name, source);
  }

  void operator()(const SetAttributes& set) const {
    if (set.size) modified(set.ino).bytes.resize(*set.size);
    Node& node = changed(set.ino);
    if (set.mode) node.mode = (node.mode & S_IFMT) | *set.mode;
    node.uid = set.uid.value_or(node.uid);
    node.gid = set.gid.value_or(node.gid);
    node.atime = set.atime.value_or(node.atime);
    node.mtime = set.mtime.value_or(node.mtime);
  }

  void operator()(const Write& write) const {
    std::string& bytes = modified(write.ino).bytes;
    const Extent& range = write.extent;
    const size_t size = data.empty() ? bytes.size() : std::max(bytes.size(), range.end());
    bytes.resize(std::max(size, range.end()));
    bytes.replace(range.offset, range.length,
                  data.empty() ? std::string(range.length, '\0') : std::string(data));
    bytes.resize(size);
  }

  void operator()(const SetXattr& set) const {
    changed(set.ino).xattrs.erase(set.name);
    if (set.value) changed(set.ino).xattrs[set.name] = *set.value;
  }

  void operator()(const Reclaim& reclaim) const { tree.nodes.erase(reclaim.ino); }
};

std::string describe(const Reference& tree, Ino ino) {
  if (!tree.nodes.contains(ino)) return "nothing";
  const Node& node = tree.nodes.at(ino);
  std::string text = fmt::format(
      "mode {:o}, owner {}:{}, {} links, device {}, times {} {} {}, {} bytes with hash {:x}",
      node.mode, node.uid, node.gid, node.links, node.device, node.atime.seconds,
      node.mtime.seconds, node.ctime.seconds, node.bytes.size(), checksum(node.bytes));
  for (const auto& [name, value] : node.xattrs) text += fmt::format(", {}={}", name, value);
  for (const auto& [name, child] : node.entries) text += fmt::format(", {}->{}", name, child);
  return text;
}

}  // namespace

std::set<int> Reference::refusals(const Change& change) const {
  Refusals found(*this);
  std::visit(found, change);
  return found.codes;
}

void Reference::apply(const Change& change, std::string_view data, Time time) {
  std::visit(Effects{*this, data, time}, change);
  for (auto& [ino, node] : nodes) node.links = 0;
  for (const auto& [path, directory] : directories()) {
    nodes[directory].links += 2;
    for (const auto& [name, ino] : nodes[directory].entries) {
      ++nodes[S_ISDIR(nodes[ino].mode) ? directory : ino].links;
    }
  }
}

Ino Reference::find(Ino directory, const std::string& name) const {
  const auto& entries = nodes.at(directory).entries;
  return entries.contains(name) ? entries.at(name) : 0;
}

std::map<std::string, Ino> Reference::directories() const {
  std::map<std::string, Ino> found{{"", kRootIno}};
  // A path sorts after its parent's, so the loop reaches what it adds.
  for (const auto& [path, directory] : found) {
    for (const auto& [name, ino] : nodes.at(directory).entries) {
      if (S_ISDIR(nodes.at(ino).mode)) found[join_path(path, name)] = ino;
    }
  }
  return found;
}

Reference Reference::without_orphans(const std::set<Ino>& but) const {
  Reference named = *this;
  std::erase_if(named.nodes,
                [&](auto& each) { return each.second.links == 0 && !but.contains(each.first); });
  return named;
}

Paths paths_of(const Reference& tree) {
  Paths paths;
  for (const auto& [directory, parent] : tree.directories()) {
    for (const auto& [name, ino] : tree.nodes.at(parent).entries) {
      Node& node = paths[join_path(directory, name)] = tree.nodes.at(ino);
      node.links = 0;
      node.atime = node.ctime = {};
      node.entries.clear();
      if (S_ISDIR(node.mode)) node.mtime = {};
    }
  }
  return paths;
}

Reference observe(Volume& volume, const std::function<View()>& view) {
  Reference found;
  std::vector<Ino> waiting = must(view().tree().orphans());
  waiting.push_back(kRootIno);
  while (!waiting.empty()) {
    const Inode inode = must(view().tree().inode(waiting.back()));
    waiting.pop_back();
    Node& node = found.nodes[inode.ino];
    node = {inode.mode,  inode.uid,   inode.gid,   inode.links, inode.device,
            inode.atime, inode.mtime, inode.ctime, inode.target};
    if (inode.is_file())
      node.bytes = must(volume.reader().read(view(), inode.ino, 0, kMaxFileBytes));
    const View held = view();
    const Tree tree = held.tree();
    for (const std::string& name : must(tree.xattr_names(inode))) {
      node.xattrs[name] = must(tree.xattr(inode, name)).value();
    }
    if (!inode.is_directory()) continue;
    for (const Entry& entry : must(tree.list(inode.ino, 0, SIZE_MAX))) {
      node.entries[entry.name] = must(tree.find_entry(inode.ino, entry.name)).value().ino;
      waiting.push_back(entry.ino);
    }
  }
  return found;
}

std::string difference(const Reference& expected, const Reference& found) {
  for (const Reference* side : {&expected, &found}) {
    for (const auto& [ino, node] : side->nodes) {
      const Reference& other = side == &found ? expected : found;
      if (other.nodes.contains(ino) && other.nodes.at(ino) == node) continue;
      return fmt::format("inode {} should be {}\nbut is {}", ino, describe(expected, ino),
                         describe(found, ino));
    }
  }
  return "";
}

}  // namespace packfs::model
