#pragma once

// The libfuse adapter. It only translates: behaviour is the volume's.

#include <fuse_lowlevel.h>

#include <shared_mutex>

#include "base/exceptions.h"
#include "fusefs/keeper/keeper_link.h"
#include "fusefs/listings.h"
#include "fusefs/nodes.h"
#include "fusefs/page_prefetcher.h"
#include "fusefs/serving_loop.h"
#include "packer/engine/writable_volume.h"

namespace packfs {

// What the handlers share. It is the session's user data.
struct Filesystem {
  Volume& volume;
  Nodes nodes;
  Listings listings;
  WritableVolume* writable = as_writable(volume);
  fuse_session* session = nullptr;
  bool opens_without_messages = false;
  bool syncs_names = false;      // before a call that changes a directory returns
  KeeperLink* keeper = nullptr;  // which sends the notifications, if there is one
  // Set for a mount of what another process changes: how long the kernel may keep a name, and what
  // says whether to try a failed request again.
  double most_name_seconds = std::numeric_limits<double>::max();
  std::function<bool(const Error&)> recover;
  std::optional<PagePrefetcher> prefetcher;

  std::atomic<bool> stopping = false;
  std::shared_mutex notifying;

  // Fails with EROFS on a read-only mount.
  Result<TreeWriter*> writer() const;
  // Undoes `count` holds of a node.
  void release(Node node, uint64_t count);
  Result<std::string> read(Node node, uint64_t offset, uint64_t count);

  // These may wait for other requests, so a handler steps aside first.
  void notify(const Notices& notices);
  void drop_pages(Node node, const Extent& range);
  // Gives the kernel a whole file, and waits likewise. False if it is not taken.
  bool store_pages(Node node, std::string_view bytes);
  // Waits for those under way, which need the serving loop, and makes later ones do nothing.
  void stop_notifying();
};

fuse_lowlevel_ops filesystem_operations();
// Chooses among what the kernel offers.
void tune(fuse_conn_info& connection);

// The rest is for the handlers, which return a failure or else have replied.

void add_reading_operations(fuse_lowlevel_ops& operations);
void add_naming_operations(fuse_lowlevel_ops& operations);
void add_writing_operations(fuse_lowlevel_ops& operations);

// These apply the changes of the request being served, unless an earlier worker has logged them.
Status apply_once(Filesystem& fs, std::vector<Change> changes);
// The inode is that of the last change, and must outlast them.
Result<Inode> apply_to_inode(Filesystem& fs, std::vector<Change> changes, bool hold);

// Nothing in a tree changes behind the kernel's back unless it is told, so it may cache for good.
// Snapshots come and go untold, so their directory and their roots are never cached.
double cache_seconds(Node node);

struct stat attributes_of(const Inode& inode);
fuse_entry_param entry_of(const Filesystem& fs, const Inode& inode);
// The inode is held, and is released again if the kernel no longer waits for the reply.
Status reply_entry(Filesystem& fs, fuse_req_t request, const Inode& inode);
Status reply_attributes(fuse_req_t request, const Inode& inode);
Status reply_done(fuse_req_t request);
// The one place where errors become errno.
void reply_error(fuse_req_t request, const Error& error);

// Turns a handler into the function that libfuse calls.
template <auto kHandler>
struct Handle;
template <class... Args, Status (*kHandler)(Filesystem&, fuse_req_t, Args...)>
struct Handle<kHandler> {
  static void call(fuse_req_t request, Args... args) {
    Filesystem& fs = *static_cast<Filesystem*>(fuse_req_userdata(request));
    // What an earlier worker has refused must not take effect now.
    if (const int refusal = ServingLoop::request().refusal) {
      fuse_reply_err(request, refusal);
      return;
    }
    const auto handle = [&] { return kHandler(fs, request, args...); };
    Status done = catching(handle);
    if (!done && fs.recover && fs.recover(done.error())) done = catching(handle);
    if (!done) reply_error(request, done.error());
  }
};

}  // namespace packfs
