#include "packer/engine/quota.h"

#include "base/text.h"
#include "index/tree/tree.h"

namespace packfs {

Status Quota::admit(const Overlay& edits, const Inode& changed) const {
  if (settings_.get(&Settings::quota_bytes) == 0 && settings_.get(&Settings::quota_files) == 0)
    return {};
  const Tree base(edits.base());
  Totals before = TRY(base.totals());
  Totals after = TRY(Tree(edits).totals());
  if (changed.links == 0 && changed.is_file()) {
    if (const auto old = TRY(base.find_inode(changed.ino)); old && old->links == 0) {
      before.logical_bytes += old->size;
      after.logical_bytes += changed.size;
    }
  }
  return admit(before, after);
}

Status Quota::admit(const Totals& before, const Totals& after) const {
  const uint64_t most_bytes = settings_.get(&Settings::quota_bytes);
  const uint64_t most_files = settings_.get(&Settings::quota_files);
  if (most_bytes > 0 && after.logical_bytes > std::max(most_bytes, before.logical_bytes)) {
    return fail(EDQUOT, "the store would pass its quota-bytes of {}",
                format_exact_size(most_bytes));
  }
  if (most_files > 0 &&
      after.files + after.directories > std::max(most_files, before.files + before.directories))
    return fail(EDQUOT, "the store would pass its quota-files of {}", most_files);
  return {};
}

}  // namespace packfs
