#include "packer/engine/quota.h"

#include "base/text.h"
#include "index/tree/tree.h"

namespace packfs {

Status Quota::admit(const Overlay& edits) const {
  const uint64_t most_bytes = settings_.get(&Settings::quota_bytes);
  const uint64_t most_files = settings_.get(&Settings::quota_files);
  if (most_bytes == 0 && most_files == 0) return {};
  const Totals before = TRY(Tree(edits.base()).totals());
  const Totals after = TRY(Tree(edits).totals());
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
