#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "fusefs/nodes.h"

namespace packfs {

struct Filesystem;

// Puts a file's small neighbours into the kernel's page cache when a reader goes from file to file,
// so that it need not ask for each. Only for a mount that never changes: a push would replace
// whatever a writer has put into a page. Thread-safe.
class PagePrefetcher {
 public:
  explicit PagePrefetcher(Filesystem& fs) : fs_(fs) {}

  // For a request handler that has read the start of `node`. Calls `reply` once, soon.
  void push_around(Node node, const std::function<void()>& reply);

 private:
  // The files to push, in order. None unless the last few reads were neighbours.
  Result<std::vector<Node>> choose(Node node);
  bool push(Node node);

  Filesystem& fs_;
  // A push waits for any read of its file that is under way, so two pushers that each hold back a
  // reply could wait for each other.
  std::mutex mutex_;
  Cookie last_read_ = 0;
  int near_reads_ = 0;
  std::map<Node, std::pair<Cookie, Cookie>> covered_;  // (after, until] of a directory's last push
};

}  // namespace packfs
