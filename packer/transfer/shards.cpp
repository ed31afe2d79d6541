#include "packer/transfer/shards.h"

#include "packer/format/tar_header.h"

namespace packfs {
namespace {

constexpr uint64_t kTarEndBytes = 2 * kTarBlockBytes;

class ShardWriter {
 public:
  ShardWriter(const FixedTree& tree, const ExportOptions& options, Destination& folder,
              const Progress& progress, const LeftOut& left_out)
      : tree_(tree), options_(options), folder_(folder), progress_(progress), left_out_(left_out) {}

  Result<Exported> run() {
    const std::string& top = options_.selection.filter.below;
    if (!TRY(tree_.find(top, /*follow_last=*/true)).inode.is_directory())
      return fail(ENOTDIR, "shards are of a directory, and '{}' is none", printable(top));
    TRY(options_.selection.walk(
        tree_, [&](auto& whole, const Listed& item, bool taken) -> Result<bool> {
          const std::string path =
              whole.substr(std::min(whole.size(), top.size() + (top.empty() ? 0 : 1)));
          while (levels_.size() > 1 && levels_.back().ino != item.link.parent) TRY(leave());
          if (item.inode.is_directory()) {
            levels_.push_back({item.inode.ino, path});
          } else if (taken && item.inode.is_file()) {
            const Cookie cookie = item.link.cookie;
            levels_.back().files.push_back(
                {checksum(item.name.substr(0, item.name.find('.'))), cookie});
          } else if (taken) {
            result_.losses.flatten({.path = path, .mode = item.inode.mode}, {});
          }
          TRY(progress_("exporting", result_.bytes, 0));
          return true;
        }));
    while (!levels_.empty()) TRY(leave());
    TRY(end_shard());
    TRY(folder_.publish());
    return std::move(result_);
  }

 private:
  struct Chosen {
    uint64_t sample;  // the hash of its name's start, and later the cookie of its first file
    Cookie cookie;
    auto operator<=>(const Chosen&) const = default;
  };
  struct Level {
    Ino ino;
    std::string path;
    std::vector<Chosen> files;
  };
  struct Member {
    std::string path, header;
    Inode inode;
    std::optional<std::string> bytes;  // unless there were too many to hold
  };

  // Samples keep the order in which they came, which is mostly that of their stored bytes.
  Status leave() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    std::ranges::sort(level.files);
    for (Chosen first{0, 0}; Chosen & file : level.files) {
      if (first.cookie == 0 || file.sample != first.sample) first = file;
      file.sample = first.cookie;
    }
    std::ranges::sort(level.files);
    std::vector<Member> sample;
    for (size_t index = 0; index < level.files.size(); ++index) {
      sample.push_back(TRY(member_at(level, level.files[index].cookie)));
      if (index + 1 == level.files.size() ||
          level.files[index + 1].sample != level.files[index].sample)
        TRY(add_sample(std::exchange(sample, {})));
    }
    return {};
  }

  Result<Member> member_at(const Level& level, Cookie cookie) {
    Member member;
    TRY(tree_.lister().list(level.ino, cookie - 1, [&](const Listed& file) {
      member = {join_path(level.path, file.name), "", file.inode};
      return false;
    }));
    const Inode& inode = member.inode;
    member.header = encode_tar_header(
        {member.path, inode.mode, inode.uid, inode.gid, inode.mtime.seconds, inode.size});
    if (inode.links > 1) result_.losses.add("hard links (written as copies)", member.path);
    if (inode.allocated < inode.size) result_.losses.add("holes (written as zeros)", member.path);
    if (inode.xattr_bytes > 0) result_.losses.add("xattrs and ACLs", member.path);
    return member;
  }

  // All is read before any of it is written.
  Status read_sample(std::vector<Member>& sample) {
    uint64_t room = 32 * kMiB;
    for (Member& member : sample) {
      if (member.inode.size <= room) member.bytes.emplace();
      if (member.bytes) room -= member.inode.size;
      TRY(tree_.copy(member.inode, 0, member.inode.size, [&](std::string_view piece) {
        if (member.bytes) *member.bytes += piece;
        return progress_("exporting", result_.bytes, 0);
      }));
    }
    return {};
  }

  Status add_sample(std::vector<Member> sample) {
    if (const Status read = read_sample(sample); !read) {
      if (!read.failed_with(kDamaged) && !read.failed_with(EIO)) return read;
      result_.left_out += sample.size();
      for (const Member& member : sample)
        left_out_(member.path, "its sample cannot be read: " + read.error().message);
      return {};
    }
    uint64_t bytes = kTarEndBytes;
    for (const Member& member : sample)
      bytes += member.header.size() + member.inode.size + tar_padding(member.inode.size);
    if (shard_ && shard_->size() + bytes > options_.part_bytes) TRY(end_shard());
    if (!shard_) shard_ = TRY(folder_.add_file(fmt::format("shard-{:06}.tar", result_.shards++)));

    const auto write = [&](std::string_view piece) { return shard_->write(piece); };
    for (const Member& member : sample) {
      TRY(write(member.header));
      TRY(member.bytes ? write(*member.bytes)
                       : tree_.copy(member.inode, 0, member.inode.size, write));
      TRY(write(std::string(tar_padding(member.inode.size), '\0')));
      ++result_.files;
      result_.bytes += member.inode.size;
    }
    return {};
  }

  Status end_shard() {
    if (!shard_) return {};
    TRY(shard_->write(std::string(kTarEndBytes, '\0')));
    return std::exchange(shard_, std::nullopt)->flush();
  }

  const FixedTree& tree_;
  const ExportOptions& options_;
  Destination& folder_;
  const Progress& progress_;
  const LeftOut& left_out_;
  std::vector<Level> levels_;
  std::optional<Output> shard_;
  Exported result_;
};

}  // namespace

Result<Exported> export_shards(const FixedTree& tree, const ExportOptions& options,
                               const Progress& progress, const LeftOut& left_out) {
  const auto folder = TRY(Destination::create(options.destination, Destination::Kind::kFolder));
  return ShardWriter(tree, options, *folder, progress, left_out).run();
}

}  // namespace packfs
