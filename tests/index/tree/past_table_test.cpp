#include "index/tree/past_table.h"

#include <random>

#include "index/tree/keys.h"
#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

TEST(PastTable, GivesTheRecordsOfEveryCommit) {
  const auto present = std::make_shared<Overlay>(table_of());
  const std::vector all_keys{keys::name(1, "a"), keys::name(1, "aa"), keys::inode(1),
                             keys::inode(256)};
  std::mt19937_64 random(1);
  std::vector<Records> states(1);
  for (CommitNumber commit = 1; commit < 300; ++commit) {
    const std::string& key = all_keys[random() % all_keys.size()];
    present->put(keys::history(key, commit), must(present->get(key)));
    present->put(key, random() % 3 == 0 ? "" : stamp(commit, "body"));
    states.push_back(must(records_in(*present, keys::kTree)));
  }
  for (CommitNumber commit = 0; commit < states.size(); ++commit) {
    const PastTable past(present, commit);
    ASSERT_EQ(must(records_in(past, keys::kTree)), states[commit]) << commit;
    for (const std::string& key : all_keys) ASSERT_EQ(must(past.get(key)), states[commit][key]);
  }
}

}  // namespace
}  // namespace packfs
