// Targets for what people give to a command: patterns, places in history, lists and options.

#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "packer/history/feed.h"
#include "packer/history/when.h"
#include "tests/fuzz/targets.h"
#include "tests/support/test_store.h"
#include "tools/commands/support/failure_list.h"
#include "tools/commands/support/patterns.h"
#include "tools/daemon/mount_options.h"

namespace packfs::fuzz {
namespace {

struct StoreWithCommits : TestStore {
  StoreWithCommits() {
    must(open());
    for (const char* name : {"a", "b"}) {
      must(put(name, name));
      must(volume->flush());
    }
  }
};

}  // namespace

void lists(Input& input) {
  const std::string text = input.ConsumeRemainingBytesAsString();
  const Descriptor file(memfd_create("list", 0));
  require(write(file.get(), text.data(), text.size()) == std::ssize(text), "the list is written");
  const std::string name = fmt::format("/proc/self/fd/{}", file.get());
  if (const auto failed = read_failure_list(name)) {
    for (const std::string& path : **failed)
      require(("/" + path + "/").find("/../") == std::string::npos, "a path stays in the tree");
  }
  Arguments arguments{.given = {{kExcludeFrom.name, name}}};
  if (!read_pattern_files(arguments)) return;
  for (const std::string& listed : arguments.all(kExclude.name))
    require(!listed.empty() && listed.find('\n') == std::string::npos, "a pattern is one line");
}

void options(Input& input) {
  std::ignore = MountOptions().add(input.ConsumeRemainingBytesAsString());
}

void pattern(Input& input) {
  const PathPattern parsed(input.ConsumeRandomLengthString(256));
  const std::string path = input.ConsumeRandomLengthString(256);
  require(!parsed.matches("", true), "nothing matches the top");
  const bool as_directory = parsed.matches(path, true);
  require(as_directory || !parsed.matches(path, false), "what matches a file matches a directory");
  require(!as_directory || parsed.matches(path + "/below", false), "and all that lies below it");

  std::string escaped = "/";
  for (const char byte : path) escaped += {'\\', byte};
  require(path.empty() || path.ends_with('/') || PathPattern(escaped).matches(path, false),
          "any path can be spelled as a pattern");
}

void position(Input& input) {
  static const StoreWithCommits store;
  const State::Pointer state = store.state();
  const std::string sound = must(feed_position(*state, state->commit()));
  const std::string start = sound.substr(0, input.ConsumeIntegralInRange<size_t>(0, sound.size()));
  const bool as_start = input.ConsumeBool();
  const std::string typed = input.ConsumeRemainingBytesAsString();
  if (const auto commit = parse_feed_position(*state, start + typed)) {
    require(must(parse_feed_position(*state, must(feed_position(*state, *commit)))) == *commit,
            "a position parses back");
  }
  require(resolve_when(*state, typed, store.now, as_start).value_or(0) <= state->commit(),
          "a commit that is named exists");
}

}  // namespace packfs::fuzz
