#include "packer/interchange/sink.h"

#include <sys/stat.h>

namespace packfs {

void Losses::add(const std::string& what, const std::string& path) {
  Loss& loss = all_[what];
  if (loss.count++ == 0) loss.example = path.empty() ? "." : path;
}

bool Losses::flatten(const Item& item, const Body& body) {
  if (!S_ISREG(item.mode) && !S_ISDIR(item.mode)) {
    add(S_ISLNK(item.mode) ? "symbolic links" : "special files", item.path);
    return false;
  }
  uint64_t data_bytes = 0;
  for (const Body::Range& range : body.data) data_bytes += range.until - range.from;
  if (data_bytes < item.size) add("holes (written as zeros)", item.path);
  if (item.link_to) add("hard links (written as copies)", item.path);
  if (!item.xattrs.empty()) add("xattrs and ACLs", item.path);
  return true;
}

Status Parts::move_to(const std::string& subfolder) {
  if (subfolder == subfolder_) return {};
  TRY(flush());
  current_.reset();
  subfolder_ = subfolder;
  return {};
}

Result<Output*> Parts::place(uint64_t file_bytes, uint64_t stored_bytes, std::string_view suffix) {
  if (!current_ || is_full(file_bytes, stored_bytes)) {
    TRY(flush());
    current_ = TRY(folder_.add_file(fmt::format("{}part-{:05}{}", subfolder_, count_++, suffix)));
  }
  ++files_;
  bytes_ += file_bytes;
  return &*current_;
}

bool Parts::is_full(uint64_t file_bytes, uint64_t stored_bytes) const {
  if (plan_.parts == 0) return current_->size() + stored_bytes > plan_.part_bytes;
  if (count_ >= plan_.parts) return false;
  if (plan_.files - files_ <= plan_.parts - count_) return true;
  // Each file weighs a byte more, so that empty ones are spread too.
  const auto middle =
      static_cast<double>(bytes_ + files_) + static_cast<double>(file_bytes + 1) / 2;
  return middle * static_cast<double>(plan_.parts) >
         static_cast<double>(plan_.bytes + plan_.files) * static_cast<double>(count_);
}

Status Parts::flush() { return current_ ? current_->flush() : Status(); }

}  // namespace packfs
