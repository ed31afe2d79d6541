#include "packer/engine/commit/leaf_writer.h"

#include <algorithm>

#include "index/tree/tree.h"
#include "packer/engine/storage/container_check.h"

namespace packfs {
namespace {

using MembersByDirectory = std::map<Ino, std::vector<LeafMember>>;

// The files that the commit has made as rows, and that a leaf after their directory's last can
// hold.
Result<MembersByDirectory> new_plain_rows(CommitBuilder& commit) {
  const Overlay& edits = commit.overlay();
  const Ino first_new = TRY(Tree(*commit.base()).totals()).next_id;
  MembersByDirectory found;
  for (const auto edit = edits.seek_edits(keys::kTree, keys::kTree); TRY(edit->next());) {
    const keys::TreeKey key = keys::parse_tree(edit->key());
    if (key.part != keys::Part::kEntry || key.number() < first_new || edit->value().empty())
      continue;
    auto file = TRY(file_from_rows(edits, {key.ino, key.number()}, edit->value(), kLive));
    if (file && file->ino >= first_new) found[key.ino].push_back({std::move(*file)});
  }
  return found;
}

// Those that are left out are rows afterwards.
Result<MembersByDirectory> choose_members(CommitBuilder& commit, const Settings& settings) {
  MembersByDirectory members;
  if (settings.makes_leaves()) members = TRY(new_plain_rows(commit));
  for (const auto& [directory, files] : commit.new_files()) {
    std::vector<LeafMember>& all = members[directory];
    const auto rows = std::ssize(all);
    all.reserve(all.size() + files.size());
    for (const LeafFile& file : files) all.push_back({file, kLive, /*has_rows=*/false});
    std::ranges::inplace_merge(all, all.begin() + rows, {},
                               [](auto& each) { return each.file.cookie; });
  }
  uint64_t total = 0;
  for (const auto& [directory, files] : members)
    total += files.size() >= settings.fewest_leaf_files() ? files.size() : 0;
  // A leaf object costs a commit one more sync, and upkeep one more merge.
  const bool worth_it = settings.makes_leaves() && 2 * total >= settings.leaf_files;
  std::erase_if(members, [&](const auto& each) {
    const auto& [directory, files] = each;
    if (worth_it && files.size() >= settings.fewest_leaf_files()) return false;
    for (const LeafMember& member : files) {
      if (!member.has_rows) FileRows{directory, member.file, kLive}.put_into(commit.overlay());
    }
    return true;
  });
  return members;
}

// The ready leaf that holds just the files that `members` start with, if there is one.
const ReadyLeaf* ready_leaf_at(CommitBuilder& commit, std::span<const LeafMember> members) {
  const auto found = commit.ready_leaves().find(members.front().file.content);
  if (found == commit.ready_leaves().end()) return nullptr;
  ReadyLeaf& ready = found->second;
  LeafFiles files = std::exchange(ready.files, {});
  ready.record.stamp->apply(files, members.front().file.cookie);
  const auto is_it = [](const LeafMember& member, const LeafFile& file) {
    return !member.has_rows && member.file == file;
  };
  const auto start = members.first(std::min(members.size(), files.size()));
  return std::ranges::equal(start, files, is_it) ? &ready : nullptr;
}

Status add_to_leaves(LeafEditor& editor, CommitBuilder& commit, Ino directory,
                     std::vector<LeafMember> members) {
  const bool fed = commit.feed() && !commit.feed()->deferred;
  if (commit.ready_leaves().empty()) return editor.add(directory, std::move(members), fed);
  std::vector<LeafMember> others;
  for (std::span<const LeafMember> rest = members; !rest.empty();) {
    const ReadyLeaf* ready = ready_leaf_at(commit, rest);
    const size_t count = ready != nullptr ? ready->record.files : 1;
    if (ready != nullptr) {
      TRY(editor.add(directory, std::exchange(others, {}), fed));
      TRY(editor.adopt(directory, rest.first(count), *ready, fed));
    } else {
      others.push_back(rest.front());
    }
    rest = rest.subspan(count);
  }
  return editor.add(directory, std::move(others), fed);
}

}  // namespace

Result<WrittenLeaves> write_leaves(CommittedState& committed, CommitBuilder& commit,
                                   const Settings& settings) {
  MembersByDirectory members = TRY(choose_members(commit, settings));
  LeafEditor editor(
      commit.base()->leaves(), commit.overlay(),
      {commit.head().commit.number, commit.head().feed_after, settings.leaf_files,
       [&] { return committed.new_content_id(); }, [&] { return committed.new_container_id(); }});
  TRY(editor.absorb_edits());
  if (commit.leaf_edit()) TRY(commit.leaf_edit()(editor));
  for (auto& [directory, files] : members)
    TRY(add_to_leaves(editor, commit, directory, std::move(files)));
  const auto [record, bytes] = TRY(editor.finish(commit.retired()));

  WrittenLeaves written{.fed_slots = editor.fed_slots()};
  if (bytes.empty()) return written;
  written.pin = committed.pins().pin({record.generation, record.id});
  TRY(put_object(committed.store(), container_format::object_name(record), bytes));
  TRY(check_container(committed.store(), record, /*data=*/true));
  return written;
}

}  // namespace packfs
