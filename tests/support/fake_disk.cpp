#include "tests/support/fake_disk.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <stdexcept>

#include "base/coding.h"
#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kPageBytes = 4096;

using NodeId = size_t;
constexpr NodeId kNoNode = 0;
constexpr NodeId kRoot = 1;

Failure refuse(int code, std::string_view path) {
  return fail(code, "cannot use {}: {}", path, fail(code).value().message);
}

// Copied on write.
class Bytes {
 public:
  const std::string& get() const { return *bytes_; }
  std::string& edit() {
    if (bytes_.use_count() > 1) bytes_ = std::make_shared<std::string>(*bytes_);
    return *bytes_;
  }

 private:
  std::shared_ptr<std::string> bytes_ = std::make_shared<std::string>();
};

// With no bytes, a truncation at `offset`.
struct DataChange {
  uint64_t offset = 0;
  std::string bytes;

  void apply(std::string& data) const {
    if (bytes.empty() || data.size() < offset) data.resize(offset);
    data.replace(offset, bytes.size(), bytes);
  }
};

struct Binding {
  NodeId directory = kNoNode;
  std::string name;
  NodeId node = kNoNode;
};
// Happens whole or not at all.
using NameChange = std::vector<Binding>;

struct Node {
  bool is_directory = false;
  std::map<std::string, NodeId> entries, durable_entries;
  Bytes data, durable_data;
  std::vector<DataChange> unsynced;
  uint64_t reserved_bytes = 0;
  uint64_t users = 0;  // names and open files
  const File* lock_holder = nullptr;

  uint64_t size() const { return data.get().size() + reserved_bytes; }
};

// All that a clone copies.
struct Contents {
  std::vector<Node> nodes{Node{}, Node{.is_directory = true}};
  std::vector<NameChange> unsynced_names;
  uint64_t capacity = 1024 * kGiB;
  uint64_t used = 0;

  uint64_t free_bytes() const { return capacity - std::min(capacity, used); }

  NodeId add(Node node) {
    used += node.size();
    nodes.push_back(std::move(node));
    return nodes.size() - 1;
  }

  void release(NodeId id) {
    Node& node = nodes[id];
    if (--node.users > 0) return;
    used -= node.size();
    node.data = {};
  }

  // The binding of `path`, whose node may be missing. Fails if its directory is.
  Result<Binding> locate(const std::string& path) const {
    Binding found{.node = kRoot};
    for (const std::string_view name : split(path, '/')) {
      if (found.node == kNoNode) return refuse(ENOENT, path);
      if (!nodes[found.node].is_directory) return refuse(ENOTDIR, path);
      if (name == ".") continue;
      const auto& entries = nodes[found.node].entries;
      const auto entry = entries.find(std::string(name));
      found = {found.node, std::string(name), entry == entries.end() ? kNoNode : entry->second};
    }
    return found;
  }

  Node& file_to_damage(const std::string& path, uint64_t least_bytes) {
    const NodeId id = locate(path).value_or(Binding{}).node;
    if (id == kNoNode || nodes[id].size() < least_bytes) throw std::out_of_range(path);
    return nodes[id];
  }

  void change_data(NodeId id, DataChange change) {
    Node& node = nodes[id];
    used -= node.size();
    change.apply(node.data.edit());
    used += node.size();
    node.unsynced.push_back(std::move(change));
  }

  void change_names(NameChange change) {
    for (const Binding& binding : change) {
      auto& entries = nodes[binding.directory].entries;
      if (const auto old = entries.extract(binding.name)) release(old.mapped());
      if (binding.node == kNoNode) continue;
      entries[binding.name] = binding.node;
      ++nodes[binding.node].users;
    }
    unsynced_names.push_back(std::move(change));
  }

  void make_durable(const NameChange& change) {
    for (const Binding& binding : change) {
      auto& entries = nodes[binding.directory].durable_entries;
      entries.erase(binding.name);
      if (binding.node != kNoNode) entries[binding.name] = binding.node;
    }
  }

  template <class Visitor>
  void walk(NodeId directory, const std::string& path, const Visitor& visit) const {
    for (const auto& [name, id] : nodes[directory].entries) {
      const std::string child = fmt::format("{}/{}", path, name);
      visit(child, id);
      walk(id, child, visit);
    }
  }

  void close_all_files() {
    for (Node& node : nodes) {
      node.users = 0;
      node.lock_holder = nullptr;
    }
    nodes[kRoot].users = 1;
    used = 0;
    walk(kRoot, "", [&](const std::string&, NodeId id) {
      if (nodes[id].users++ == 0) used += nodes[id].size();
    });
  }
};

}  // namespace

struct FakeDisk::State : Contents {
  std::mutex mutex;
  uint64_t boot = 0;
  uint64_t operations = 0;
  uint64_t bytes_written = 0;
  std::optional<uint64_t> crash_at;
  bool crashed = false;
  std::map<std::string, uint64_t> failing_syncs;

  Result<Binding> find(const std::string& path) const {
    return crashed ? refuse(EIO, path) : locate(path);
  }

  Result<NodeId> find_directory(const std::string& path) const {
    const NodeId id = TRY(find(path)).node;
    if (!nodes[id].is_directory) return refuse(id == kNoNode ? ENOENT : ENOTDIR, path);
    return id;
  }

  Status count_operation(const std::string& path) {
    crashed = crash_at == operations++;
    return crashed ? refuse(EIO, path) : Status();
  }

  bool sync_fails(const std::string& path) {
    for (auto& [substring, left] : failing_syncs) {
      if (left == 0 || path.find(substring) == std::string::npos) continue;
      --left;
      return true;
    }
    return false;
  }

  void restart() {
    ++boot;
    crash_at.reset();
    crashed = false;
    failing_syncs.clear();
    close_all_files();
  }
};

class FakeDisk::OpenFile final : public File {
 public:
  // The caller holds the mutex.
  OpenFile(std::shared_ptr<State> disk, NodeId id, std::string path, bool writable)
      : disk_(std::move(disk)),
        id_(id),
        path_(std::move(path)),
        writable_(writable),
        boot_(disk_->boot) {
    ++node().users;
  }

  ~OpenFile() override {
    const std::lock_guard lock(disk_->mutex);
    if (boot_ != disk_->boot) return;
    if (node().lock_holder == this) node().lock_holder = nullptr;
    disk_->release(id_);
  }

  const std::string& name() const override { return path_; }

  Result<uint64_t> size() const override {
    const std::lock_guard lock(disk_->mutex);
    TRY(check_usable());
    return node().size();
  }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    const std::lock_guard lock(disk_->mutex);
    TRY(check_usable());
    if (node().is_directory) return refuse(EISDIR, path_);
    const std::string& data = node().data.get();
    return data.substr(std::min<uint64_t>(offset, data.size()), count);
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    const std::lock_guard lock(disk_->mutex);
    TRY(check_writable());
    if (bytes.empty()) return {};
    Status outcome = disk_->count_operation(path_);
    if (!outcome) bytes = bytes.substr(0, checksum(path_, disk_->operations) % bytes.size());
    const uint64_t limit = node().size() + disk_->free_bytes();
    if (offset + bytes.size() > limit) {
      bytes = bytes.substr(0, limit - std::min(limit, offset));
      if (outcome) outcome = refuse(ENOSPC, path_);
    }
    disk_->bytes_written += bytes.size();
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, kPageBytes - offset % kPageBytes);
      disk_->change_data(id_, {offset, std::string(piece)});
      offset += piece.size();
      bytes.remove_prefix(piece.size());
    }
    return outcome;
  }

  Status truncate(uint64_t size) override {
    const std::lock_guard lock(disk_->mutex);
    TRY(check_writable());
    TRY(disk_->count_operation(path_));
    if (size > node().size() + disk_->free_bytes()) return refuse(ENOSPC, path_);
    disk_->change_data(id_, {.offset = size});
    return {};
  }

  Status sync() override {
    const std::lock_guard lock(disk_->mutex);
    TRY(check_usable());
    TRY(disk_->count_operation(path_));
    if (disk_->sync_fails(path_)) {
      std::erase_if(node().unsynced, [](const DataChange& each) { return !each.bytes.empty(); });
      return refuse(EIO, path_);
    }
    std::string& durable = node().durable_data.edit();
    for (const DataChange& change : std::exchange(node().unsynced, {})) change.apply(durable);
    durable.resize(node().data.get().size());
    return {};
  }

  Result<bool> try_lock() override {
    const std::lock_guard lock(disk_->mutex);
    TRY(check_usable());
    if (node().lock_holder == nullptr) node().lock_holder = this;
    return node().lock_holder == this;
  }

 private:
  Node& node() const { return disk_->nodes[id_]; }

  Status check_usable() const {
    return disk_->crashed || boot_ != disk_->boot ? refuse(EIO, path_) : Status();
  }
  Status check_writable() const { return writable_ ? check_usable() : refuse(EBADF, path_); }

  std::shared_ptr<State> disk_;
  NodeId id_;
  std::string path_;
  bool writable_;
  uint64_t boot_;
};

FakeDisk::FakeDisk() : state_(std::make_shared<State>()) { state_->restart(); }

Result<std::shared_ptr<File>> FakeDisk::open(const std::string& path, OpenMode mode) {
  const std::lock_guard lock(state_->mutex);
  Binding binding = TRY(state_->find(path));
  const bool writable = mode != OpenMode::kRead;
  if (writable && state_->nodes[binding.node].is_directory) return refuse(EISDIR, path);
  if (binding.node == kNoNode) {
    if (!writable) return refuse(ENOENT, path);
    TRY(state_->count_operation(path));
    binding.node = state_->add({});
    state_->change_names({binding});
  } else if (mode == OpenMode::kReplace) {
    TRY(state_->count_operation(path));
    state_->change_data(binding.node, {});
  }
  return std::make_shared<OpenFile>(state_, binding.node, path, writable);
}

Result<std::vector<DirectoryEntry>> FakeDisk::list(const std::string& directory) {
  const std::lock_guard lock(state_->mutex);
  const NodeId parent = TRY(state_->find_directory(directory));
  std::vector<DirectoryEntry> entries;
  for (const auto& [name, id] : state_->nodes[parent].entries) {
    entries.push_back({name, state_->nodes[id].size()});
  }
  return entries;
}

Status FakeDisk::make_directory(const std::string& path) {
  const std::lock_guard lock(state_->mutex);
  Binding binding = TRY(state_->find(path));
  if (binding.node != kNoNode) return {};
  TRY(state_->count_operation(path));
  binding.node = state_->add({.is_directory = true});
  state_->change_names({binding});
  return {};
}

Status FakeDisk::rename(const std::string& from, const std::string& to, bool replace) {
  const std::lock_guard lock(state_->mutex);
  Binding source = TRY(state_->find(from));
  Binding target = TRY(state_->find(to));
  if (source.node == kNoNode) return refuse(ENOENT, from);
  if (target.node != kNoNode && !replace) return refuse(EEXIST, to);
  if (target.node == source.node) return {};
  if (!state_->nodes[target.node].entries.empty()) return refuse(ENOTEMPTY, to);
  TRY(state_->count_operation(to));
  target.node = std::exchange(source.node, kNoNode);
  state_->change_names({target, source});
  return {};
}

Status FakeDisk::remove(const std::string& path) {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->find(path);
  if (found.failed_with(ENOENT) || (found && found->node == kNoNode)) return {};
  const Binding binding = TRY(found);
  if (!state_->nodes[binding.node].entries.empty()) return refuse(ENOTEMPTY, path);
  TRY(state_->count_operation(path));
  state_->change_names({{binding.directory, binding.name, kNoNode}});
  return {};
}

Status FakeDisk::sync_directory(const std::string& path) {
  const std::lock_guard lock(state_->mutex);
  const NodeId directory = TRY(state_->find_directory(path));
  TRY(state_->count_operation(path));
  if (state_->sync_fails(path)) return refuse(EIO, path);
  for (NameChange& change : std::exchange(state_->unsynced_names, {})) {
    if (std::ranges::count(change, directory, &Binding::directory) > 0) {
      state_->make_durable(change);
    } else {
      state_->unsynced_names.push_back(std::move(change));
    }
  }
  return {};
}

Result<DiskSpace> FakeDisk::space(const std::string& path) {
  const std::lock_guard lock(state_->mutex);
  if (TRY(state_->find(path)).node == kNoNode) return refuse(ENOENT, path);
  return DiskSpace{state_->capacity, state_->free_bytes()};
}

Result<std::shared_ptr<File>> FakeDisk::occupy(const std::string& directory, uint64_t bytes) {
  const std::lock_guard lock(state_->mutex);
  TRY(state_->find_directory(directory));
  if (bytes > state_->free_bytes()) return refuse(ENOSPC, directory);
  return std::make_shared<OpenFile>(state_, state_->add({.reserved_bytes = bytes}), directory,
                                    /*writable=*/false);
}

void FakeDisk::crash_after(uint64_t count) {
  const std::lock_guard lock(state_->mutex);
  state_->crash_at = state_->operations + count;
}

bool FakeDisk::crashed() const {
  const std::lock_guard lock(state_->mutex);
  return state_->crashed;
}

uint64_t FakeDisk::operations() const {
  const std::lock_guard lock(state_->mutex);
  return state_->operations;
}

uint64_t FakeDisk::bytes_written() const {
  const std::lock_guard lock(state_->mutex);
  return state_->bytes_written;
}

void FakeDisk::power_cut(uint64_t seed) {
  const std::lock_guard lock(state_->mutex);
  std::mt19937_64 random(seed);
  const auto survives = [&] { return random() % 4 < seed % 4; };
  for (const NameChange& change : std::exchange(state_->unsynced_names, {})) {
    if (survives()) state_->make_durable(change);
  }
  for (Node& node : state_->nodes) {
    for (const DataChange& change : std::exchange(node.unsynced, {})) {
      if (survives()) change.apply(node.durable_data.edit());
    }
    node.data = node.durable_data;
    node.entries = node.durable_entries;
  }
  state_->restart();
}

void FakeDisk::kill() {
  const std::lock_guard lock(state_->mutex);
  state_->restart();
}

void FakeDisk::set_capacity(uint64_t bytes) {
  const std::lock_guard lock(state_->mutex);
  state_->capacity = bytes;
}

void FakeDisk::fail_sync(std::string path_substring, uint64_t count) {
  const std::lock_guard lock(state_->mutex);
  state_->failing_syncs[std::move(path_substring)] = count;
}

std::vector<std::string> FakeDisk::files() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<std::string> paths;
  state_->walk(kRoot, "", [&](const std::string& path, NodeId id) {
    if (!state_->nodes[id].is_directory) paths.push_back(path);
  });
  std::ranges::sort(paths);
  return paths;
}

void FakeDisk::flip_bit(const std::string& path, uint64_t bit) {
  const std::lock_guard lock(state_->mutex);
  const uint64_t at = bit / 8;
  const auto flip = [&](std::string& bytes, uint64_t start) {
    if (at < start || at - start >= bytes.size()) return;
    bytes[at - start] = static_cast<char>(bytes[at - start] ^ (1 << (bit % 8)));
  };
  Node& node = state_->file_to_damage(path, at + 1);
  flip(node.data.edit(), 0);
  flip(node.durable_data.edit(), 0);
  for (DataChange& change : node.unsynced) flip(change.bytes, change.offset);
}

void FakeDisk::cut(const std::string& path, uint64_t size) {
  const std::lock_guard lock(state_->mutex);
  Node& node = state_->file_to_damage(path, size);
  state_->used -= node.size() - size;
  node.data.edit().resize(size);
  node.durable_data = node.data;
  node.unsynced.clear();
}

std::unique_ptr<FakeDisk> FakeDisk::clone() const {
  const std::lock_guard lock(state_->mutex);
  auto copy = std::make_unique<FakeDisk>();
  static_cast<Contents&>(*copy->state_) = static_cast<const Contents&>(*state_);
  copy->kill();
  return copy;
}

}  // namespace packfs
