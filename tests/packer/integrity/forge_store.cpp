// Commits to a store what packfs itself never would, as in a store from elsewhere.
//   forge_store STORE name PATH NAME     gives the entry at PATH any name
//   forge_store STORE entry PATH OTHER   makes it lead to what is at OTHER
//   forge_store STORE event PATH FROM    tells the feed of a rename

#include "packer/engine/writable_volume.h"
#include "packer/format/feed_format.h"

namespace packfs {
namespace {

Status forge(CommitBuilder& commit, std::string_view what, const std::string& path,
             const std::string& other) {
  Overlay& records = commit.overlay();
  if (what == "event") {
    records.put(
        feed_key(commit.head().commit.number, 0),
        TRY(encode_events({Event{Event::Kind::kRenamed, Event::Type::kFile, path, other}})));
    return {};
  }
  const Tree tree(*commit.base());
  const Link link = TRY(tree.resolve(path)).link;
  Entry entry = *TRY(tree.find_entry(link));
  records.erase(keys::name(link.parent, entry.name));
  if (what == "name") entry.name = other;
  if (what == "entry") entry.ino = TRY(tree.resolve(other)).ino;
  records.put(keys::name(link.parent, entry.name), stamp(0, encode_name(entry)));
  records.put(keys::entry(link.parent, entry.cookie), stamp(0, encode_entry(entry)));
  return {};
}

Status forge_in(const std::vector<std::string>& words) {
  if (words.size() != 4)
    return fail(EINVAL, "usage: forge_store STORE name|entry|event PATH OTHER");
  const auto volume = TRY(WritableVolume::open(words[0], {}));
  return volume->committer().commit(CommitKind::kSeal, [&](CommitBuilder& commit) {
    return forge(commit, words[1], words[2], words[3]);
  });
}

}  // namespace
}  // namespace packfs

int main(int count, char** words) {
  const packfs::Status forged = packfs::forge_in({words + 1, words + count});
  if (!forged) fmt::print(stderr, "{}\n", forged.error().message);
  return forged ? 0 : 1;
}
