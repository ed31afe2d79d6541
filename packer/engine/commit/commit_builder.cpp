#include "packer/engine/commit/commit_builder.h"

#include <algorithm>

#include "index/tree/tree.h"

namespace packfs {
namespace {

// Gives each edit under `prefix` to `settle`, which returns whether it still differs from the
// base. Edits under other prefixes may be added meanwhile.
Status settle_edits(
    Overlay& overlay, std::string_view prefix,
    const std::function<Result<bool>(const std::string&, const std::string&)>& settle) {
  auto edit = overlay.edits().lower_bound(prefix);
  while (edit != overlay.edits().end() && edit->first.starts_with(prefix)) {
    const auto& [key, value] = *edit++;
    if (!TRY(settle(key, value))) overlay.revert(key);
  }
  return {};
}

}  // namespace

CommitBuilder::CommitBuilder(State::Pointer base, CommitKind kind, Time time)
    : base_(std::move(base)), overlay_(base_), head_(base_->head()) {
  // Times never go back, so that a moment picks one commit.
  head_.commit = {.number = base_->commit() + 1,
                  .time = std::max(time, base_->head().commit.time),
                  .kind = kind};
}

Status CommitBuilder::add(const PackedContainer& packed) {
  const std::string key = container_key(packed.record.id);
  const bool is_new = TRY(overlay_.get(key)).empty();
  if (is_new) overlay_.put(key, encode(packed.record));
  for (const auto& [id, lender] : packed.lenders) {
    const auto present = TRY(find_record<Container>(overlay_, container_key(id)));
    if (!present && TRY(overlay_.get(keys::kErasure)) != lender.erasure)
      return fail(EAGAIN, "an erasure has taken bytes that new files were to share; run it again");
    Container record = present.value_or(lender.record);
    record.add_shared({.copy_weight = is_new || !present ? lender.copy_weight : 0});
    record.first_content = std::min(record.first_content, lender.first_copy);
    record.last_content = std::max(record.last_content, lender.last_copy);
    overlay_.put(container_key(id), encode(record));
  }
  return {};
}

Status CommitBuilder::release_links(ContainerId id) {
  auto container = TRY(find_record<Container>(overlay_, container_key(id)));
  if (!container || !container->sharing) return {};
  container->sharing->link_weight = 0;
  overlay_.put(container_key(id), encode(*container));
  return {};
}

Status CommitBuilder::review(ContainerId id) {
  const std::string value = TRY(overlay_.get(container_key(id)));
  if (!value.empty()) overlay_.put(container_key(id), value);
  return {};
}

void CommitBuilder::add(const PackedContent& packed) {
  overlay_.put(content_key(packed.id), encode(packed.content));
  head_.commit.bytes += packed.content.size;
}

void CommitBuilder::add(Ino directory, LeafFile file) {
  file.named = file.changed = head_.commit.number;
  ++head_.commit.files;
  head_.commit.bytes += file.size;
  new_files_weight_[file.container] += Content{.size = file.size}.weight();
  new_files_[directory].push_back(std::move(file));
}

Status CommitBuilder::move(const PackedContent& packed) {
  const auto old = TRY(find_record<Content>(overlay_, content_key(packed.id)));
  if (!old) return {};
  if (old->size != packed.content.size || old->hash != packed.content.hash) {
    return fail(kDamaged, "content {} changed while it was copied", packed.id);
  }
  PackedContent moved = packed;
  moved.content.file_offset = old->file_offset;
  moved.content.references = old->references;
  moved.content.past_references = old->past_references;
  add(moved);
  ++head_.commit.files;
  return {};
}

Status CommitBuilder::refer(ContentId id, const std::function<void(Content&)>& change) {
  if (id < kFirstContent) return {};
  Content content = TRY(load_content(overlay_, id));
  change(content);
  overlay_.put(content_key(id), encode(content));
  return {};
}

Status CommitBuilder::finish(bool keep_history) {
  TRY(finish_history());
  TRY(finish_tree(keep_history));
  TRY(finish_contents());
  head_.commit.hash = checksum(encode(head_), base_->head().commit.hash);
  overlay_.put(commit_key(head_.commit.number), encode(head_.commit));
  return {};
}

Status CommitBuilder::finish_history() {
  return settle_edits(overlay_, keys::kHistory, [&](auto& key, auto& /*deleted*/) -> Result<bool> {
    const std::string old = TRY(base_->get(key));
    const Extent extent = TRY(extent_in_record(keys::parse_history(key).tree_key, old));
    TRY(refer(extent.content, [](Content& content) { --content.past_references; }));
    return !old.empty();
  });
}

Status CommitBuilder::finish_tree(bool keep_history) {
  const CommitNumber number = head_.commit.number;
  const Ino first_new = TRY(Tree(*base_).totals()).next_id;
  const std::set<CommitNumber> wanted = TRY(protected_commits(overlay_));
  return settle_edits(overlay_, keys::kTree, [&](auto& key, auto& value) -> Result<bool> {
    const keys::TreeKey parsed = keys::parse_tree(key);
    const std::string old = parsed.ino >= first_new ? std::string() : TRY(base_->get(key));
    if (old.empty() == value.empty() && unstamp(old).body == unstamp(value).body) return false;

    if (!old.empty()) {
      // What an earlier step of this commit made was never part of a state.
      const CommitNumber born = unstamp(old).born;
      const bool kept = born < number && (keep_history || wanted.lower_bound(born) != wanted.end());
      if (kept) overlay_.put(keys::history(key, number), old);
      if (!keep_history) head_.oldest_state = number;
      TRY(refer(TRY(extent_in_record(key, old)).content, [&](Content& content) {
        --content.references;
        content.past_references += kept ? 1 : 0;
      }));
    }
    if (!value.empty()) {
      const Extent extent = TRY(extent_in_record(key, value));
      TRY(refer(extent.content, [&](Content& content) {
        ++content.references;
        content.owner = parsed.ino;
        content.file_offset = extent.offset - extent.skip;
      }));
      overlay_.put(key, stamp(number, unstamp(value).body));
    }
    return true;
  });
}

Status CommitBuilder::finish_contents() {
  std::map<ContainerId, Container> touched;
  TRY(settle_edits(overlay_, keys::kContainers, [&](auto& /*key*/, auto& value) -> Result<bool> {
    const Container container = TRY(decode<Container>(value));
    touched[container.id] = container;
    return true;
  }));
  const auto share = [&](const Content& content) -> Result<uint64_t*> {
    const ContainerId id = content.container;
    if (!touched.contains(id)) touched[id] = TRY(load_container(*base_, id));
    return content.references > 0 ? &touched[id].live_weight : &touched[id].history_weight;
  };
  for (const auto& [id, weight] : new_files_weight_)
    *TRY(share({.container = id, .references = 1})) += weight;
  TRY(settle_edits(overlay_, keys::kContents, [&](auto& key, auto& value) -> Result<bool> {
    const bool is_new = keys::number_after(keys::kContents, key) >= base_->head().next_content;
    const auto old = is_new ? std::nullopt : TRY(find_record<Content>(*base_, key));
    if (old) *TRY(share(*old)) -= old->weight();
    const Content content = TRY(decode<Content>(value));
    if (content.references + content.past_references == 0) {
      overlay_.erase(key);
      return old.has_value();
    }
    *TRY(share(content)) += content.weight();
    return true;
  }));
  for (auto& [id, container] : touched) {
    // A lender that has left the store and come back may have missed some copies.
    if (container.sharing && container.needed_weight() > container.weight)
      container.add_shared({.copy_weight = container.needed_weight() - container.weight});
    // One that was packed with directories alone stays until a repack takes it.
    const bool needed = container.needed_weight() > 0 ||
                        (container.weight == 0 && TRY(base_->get(container_key(id))).empty());
    overlay_.put(container_key(id), needed ? encode(container) : std::string());
    if (!needed) retired_.push_back(container);
  }
  return {};
}

}  // namespace packfs
