// What FUSE itself allows: a daemon with packfs's serving loop and tuning, and a tree in memory.
// Usage: bench_ceiling FILE MOUNTPOINT. It loads the tree from FILE and saves it there at the end.

#include <poll.h>

#include <map>

#include "base/logging.h"
#include "fusefs/filesystem.h"
#include "fusefs/serving_loop.h"

namespace packfs::bench {
namespace {

struct Item {
  Ino parent = 0;  // 0 once removed
  std::string name;
  uint32_t mode = 0;
  std::string bytes;

  PACKFS_FIELDS(parent, name, mode, bytes)

  std::unordered_map<std::string, Ino> by_name;
  std::vector<Ino> children;
};

std::mutex items_mutex;
std::vector<Item> items;

void enter(Ino ino) {
  Item& parent = items[items[ino].parent];
  parent.by_name[items[ino].name] = ino;
  parent.children.push_back(ino);
}

fuse_entry_param entry_for(Ino ino) {
  const Item& item = items[ino];
  const Inode inode{.ino = ino, .mode = item.mode, .links = 1, .size = item.bytes.size()};
  return {ino, 0, attributes_of(inode), cache_seconds(kRootIno), cache_seconds(kRootIno)};
}

void look_up(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::lock_guard lock(items_mutex);
  const auto found = items[parent].by_name.find(name);
  const auto entry = entry_for(found == items[parent].by_name.end() ? 0 : found->second);
  fuse_reply_entry(request, &entry);
}

void get_attributes(fuse_req_t request, fuse_ino_t ino, fuse_file_info*) {
  const std::lock_guard lock(items_mutex);
  const auto entry = entry_for(ino);
  fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
}

void make_item(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t) {
  const std::lock_guard lock(items_mutex);
  items.push_back({parent, name, S_ISREG(mode) ? mode : mode | S_IFDIR});
  enter(items.size() - 1);
  const auto entry = entry_for(items.size() - 1);
  fuse_reply_entry(request, &entry);
}

void remove_item(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::lock_guard lock(items_mutex);
  items[items[parent].by_name.extract(name).mapped()].parent = 0;
  fuse_reply_err(request, 0);
}

void write_bytes(fuse_req_t request, fuse_ino_t ino, const char* data, size_t count, off_t offset,
                 fuse_file_info*) {
  const std::lock_guard lock(items_mutex);
  std::string& bytes = items[ino].bytes;
  bytes.resize(std::max(bytes.size(), offset + count));
  bytes.replace(offset, count, data, count);
  fuse_reply_write(request, count);
}

void read_bytes(fuse_req_t request, fuse_ino_t ino, size_t count, off_t offset, fuse_file_info*) {
  const std::lock_guard lock(items_mutex);
  const auto bytes = std::string_view(items[ino].bytes).substr(offset, count);
  fuse_reply_buf(request, bytes.data(), bytes.size());
}

void list(fuse_req_t request, fuse_ino_t ino, size_t size, off_t after, fuse_file_info*) {
  const std::lock_guard lock(items_mutex);
  std::string buffer(size, '\0');
  size_t used = 0;
  for (const Ino child : std::span(items[ino].children).subspan(after)) {
    ++after;
    if (items[child].parent == 0) continue;
    const auto entry = entry_for(child);
    const size_t bytes = fuse_add_direntry_plus(request, &buffer[used], size - used,
                                                items[child].name.c_str(), &entry, after);
    if (bytes > size - used) break;
    used += bytes;
  }
  fuse_reply_buf(request, buffer.data(), used);
}

fuse_lowlevel_ops operations() {
  fuse_lowlevel_ops all{};
  all.init = [](void*, fuse_conn_info* connection) { tune(*connection); };
  all.lookup = look_up;
  all.getattr = get_attributes;
  all.mknod = make_item;
  all.mkdir = [](fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
    make_item(request, parent, name, mode, 0);
  };
  all.unlink = all.rmdir = remove_item;
  all.open = [](fuse_req_t request, fuse_ino_t, fuse_file_info*) {
    fuse_reply_err(request, ENOSYS);
  };
  all.write = write_bytes;
  all.read = read_bytes;
  all.readdirplus = list;
  // A filesystem with xattrs is asked for one before each write.
  all.getxattr = [](fuse_req_t request, fuse_ino_t, const char*, size_t) {
    fuse_reply_err(request, ENODATA);
  };
  return all;
}

Status serve(const std::string& file, const char* mountpoint) {
  items = {{}, {.mode = S_IFDIR | 0755}};
  if (system_disk().exists(file)) {
    items = TRY(decode<std::vector<Item>>(TRY(system_disk().read_file(file))));
  }
  for (Ino ino = kRootIno + 1; ino < items.size(); ++ino) enter(ino);

  fuse_args arguments{};
  for (const char* word : {"bench_ceiling", "-o", "default_permissions,noatime,allow_other"}) {
    fuse_opt_add_arg(&arguments, word);
  }
  const fuse_lowlevel_ops all = operations();
  fuse_session* session = fuse_session_new(&arguments, &all, sizeof all, nullptr);
  if (session == nullptr || fuse_session_mount(session, mountpoint) != 0) return fail(EIO);
  {
    RequestSlots slots;
    const ServingLoop loop(session, slots, nullptr);
    pollfd ended{loop.ended_fd(), POLLIN};
    TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
  }
  return system_disk().replace_file(file, encode(items));
}

}  // namespace
}  // namespace packfs::bench

int main(int argc, char** argv) {
  const packfs::Status served = argc == 3 ? packfs::bench::serve(argv[1], argv[2])
                                          : packfs::fail(EINVAL, "usage: FILE MOUNTPOINT");
  packfs::log_failure(served);
  return served ? 0 : 1;
}
