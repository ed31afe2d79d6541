#pragma once

#include "packer/objects/local_store.h"
#include "packer/replication/open.h"
#include "tests/support/test_store.h"

namespace packfs {

// The writer of a remote store, whose objects lie at the root of `remote`.
class Machine : public TestStore {
 public:
  explicit Machine(FakeDisk& remote, const Overrides& more = {})
      : TestStore(small_settings(more)), remote_(remote) {
    overrides.emplace_back("grace", "0");
  }

  Status connect(RemoteAccess how = {}) {
    how.state_directory = kPath;
    how.connector = [this](auto&, auto) -> Result<std::unique_ptr<ObjectStore>> {
      return std::make_unique<LocalStore>(remote_, "/");
    };
    volume = TRY(open_writer("s3://bucket/store",
                             {.disk = disk.get(), .overrides = overrides, .create = true}, how));
    return {};
  }

 private:
  FakeDisk& remote_;
};

}  // namespace packfs
