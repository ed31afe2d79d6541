#include "packer/transfer/export.h"

#include "base/text.h"
#include "index/tree/path_finder.h"
#include "packer/history/path_filter.h"
#include "packer/transfer/shards.h"

namespace packfs {
namespace {

constexpr uint64_t kHeldBytes = 32 * kMiB;

class Exporter {
 public:
  Exporter(const FixedTree& source, const ExportOptions& options, const Progress& progress,
           const LeftOut& left_out)
      : source_(source),
        tree_(source.tree()),
        options_(options),
        progress_(progress),
        left_out_(left_out) {
    finished_.exclude_temporary();
  }

  Result<Exported> run() {
    start_ = TRY(source_.find(options_.selection.filter.below, true));
    const bool is_file = options_.format == ExportFormat::kTar;
    const auto destination = TRY(Destination::create(
        options_.destination, is_file ? Destination::Kind::kFile : Destination::Kind::kFolder));
    const auto sink = TRY(open_sink(*destination));
    TRY(walk([&](const std::string& path, const Inode& inode) -> Result<bool> {
      TRY(advance(0));
      if (is_passed_over(path, inode)) {
        result_.losses.add("files that are hidden or unfinished, such as _SUCCESS and *.tmp", path);
        return true;
      }
      const Status added = add(*sink, path, inode);
      if (added) return true;
      if (added.error().code != kLeftOut) return fail(added.error());
      ++result_.left_out;
      left_out_(path, added.error().message +
                          (inode.is_directory() ? "; all that it holds goes with it" : ""));
      return false;
    }));
    TRY(sink->finish(result_.left_out == 0));
    return std::move(result_);
  }

 private:
  struct Linked {
    std::string path;
    uint32_t names_left;
  };

  // With paths from the top, which comes first. That of a lone item is the directory which holds
  // it.
  Status walk(const std::function<Result<bool>(const std::string&, const Inode&)>& visit) const {
    const Selection& selection = options_.selection;
    const std::string& top = selection.filter.below;
    const bool lone = !start_.inode.is_directory();
    const size_t prefix =
        lone ? top.size() - base_name(top).size() : top.size() + (top.empty() ? 0 : 1);
    TRY(visit("", lone ? TRY(tree_.resolve(directory_of(start_.path))) : start_.inode));

    std::vector<std::pair<std::string, Inode>> waiting;  // directories, for something in them
    std::optional<std::string> refused;
    return selection.walk(source_,
                          [&](auto& whole, const Listed& item, bool taken) -> Result<bool> {
                            if (whole.size() <= prefix) return true;
                            const std::string path = whole.substr(prefix);
                            if (refused && is_within(path, *refused)) return false;
                            while (!waiting.empty() && !is_within(path, waiting.back().first))
                              waiting.pop_back();
                            if (!taken) {
                              waiting.emplace_back(path, item.inode);
                              return true;
                            }
                            for (const auto& [directory, inode] : std::exchange(waiting, {})) {
                              if (TRY(visit(directory, inode))) continue;
                              refused = directory;
                              return false;
                            }
                            return visit(path, item.inode);
                          });
  }

  // Merged text has no names, so nobody could tell the rows of such files from the others.
  bool is_passed_over(const std::string& path, const Inode& inode) const {
    if (options_.format != ExportFormat::kText || inode.is_directory()) return false;
    for (const std::string_view name : split(path, '/')) {
      if (name.starts_with('_') && name.find('=') == std::string_view::npos) return true;
    }
    return !finished_.accepts(path, false);
  }

  Result<std::unique_ptr<Sink>> open_sink(Destination& destination) {
    switch (options_.format) {
      case ExportFormat::kTar:
        return tar_sink(destination, result_.losses);
      case ExportFormat::kHar:
        return har_sink(destination, result_.losses);
      case ExportFormat::kSequence:
        return sequence_sink(destination, TRY(plan_parts()), result_.losses);
      case ExportFormat::kText:
        return text_sink(destination, TRY(plan_parts()), result_.losses);
      default:
        return directory_sink(destination, result_.losses);
    }
  }

  Result<PartPlan> plan_parts() const {
    PartPlan plan{options_.part_bytes, options_.parts};
    if (plan.parts == 0) return plan;
    TRY(walk([&](const std::string& path, const Inode& inode) -> Result<bool> {
      TRY(progress_("measuring", plan.bytes, 0));
      if (!inode.is_file() || is_passed_over(path, inode)) return true;
      ++plan.files;
      plan.bytes += inode.size;
      return true;
    }));
    return plan;
  }

  Status add(Sink& sink, const std::string& path, const Inode& inode) {
    Item item = TRY(item_of(path, inode));
    const auto linked = linked_.find(inode.ino);
    if (linked != linked_.end()) item.link_to = linked->second.path;
    Body body;
    if (inode.is_file()) body = TRY(body_of(inode, item.link_to.has_value()));
    TRY(sink.add(item, body));

    ++(inode.is_directory() ? result_.directories : result_.files);
    result_.bytes += item.size;
    if (linked != linked_.end()) {
      if (--linked->second.names_left == 0) linked_.erase(linked);
    } else if (!inode.is_directory() && inode.links > 1) {
      linked_[inode.ino] = {path, inode.links - 1};
    }
    return {};
  }

  Result<Item> item_of(const std::string& path, const Inode& inode) const {
    Item item{.path = path,
              .mode = inode.mode,
              .uid = inode.uid,
              .gid = inode.gid,
              .atime = inode.atime,
              .mtime = inode.mtime,
              .size = inode.is_file() ? inode.size : 0,
              .device = inode.device,
              .target = inode.target};
    for (const std::string& name : TRY(tree_.xattr_names(inode))) {
      item.xattrs[name] = TRY(tree_.xattr(inode, name)).value_or("");
    }
    return item;
  }

  Result<Body> body_of(const Inode& file, bool known_sound) {
    Body body;
    for (const Extent& extent : TRY(tree_.extents(file))) {
      if (body.data.empty() || body.data.back().until < extent.offset) {
        body.data.push_back({extent.offset});
      }
      body.data.back().until = std::min(extent.end(), file.size);
    }
    const bool held = !known_sound && file.size <= kHeldBytes;
    if (!known_sound)
      TRY(read_ahead(file, held ? std::vector<Body::Range>{{0, file.size}} : body.data));
    body.copy = [this, &file, held](Body::Range range, const Body::Consumer& consume) {
      const auto counted = [&](std::string_view bytes) -> Status {
        TRY(advance(bytes.size()));
        return consume(bytes);
      };
      if (!held) return source_.copy(file, range.from, range.until, counted);
      return counted(std::string_view(held_).substr(range.from, range.until - range.from));
    };
    return body;
  }

  // A stream cannot take back half a file, so each is read before any of it is written. A small one
  // is kept, and a large one read again.
  Status read_ahead(const Inode& file, const std::vector<Body::Range>& ranges) {
    held_.clear();
    for (const Body::Range& range : ranges) {
      Status read = source_.copy(file, range.from, range.until, [&](std::string_view bytes) {
        if (file.size <= kHeldBytes) held_ += bytes;
        return advance(0);
      });
      if (read.failed_with(kDamaged) || read.failed_with(EIO)) read.error().code = kLeftOut;
      TRY(std::move(read));
    }
    return {};
  }

  Status advance(uint64_t bytes) { return progress_("exporting", done_bytes_ += bytes, 0); }

  const FixedTree& source_;
  const Tree tree_;
  const ExportOptions& options_;
  const Progress& progress_;
  const LeftOut& left_out_;
  PathFilter finished_;
  FixedTree::Found start_;
  std::unordered_map<Ino, Linked> linked_;  // files with names still to come
  std::string held_;
  uint64_t done_bytes_ = 0;
  Exported result_;
};

}  // namespace

Result<Exported> export_tree(const FixedTree& tree, const ExportOptions& options,
                             const Progress& progress, const LeftOut& left_out) {
  if (const auto& listed = options.selection.paths) {
    Lookup lookup;
    for (const std::string& path : *listed) {
      if (!is_within(path, options.selection.filter.below))
        return fail(EINVAL, "the listed path '{}' is not within the part to export",
                    printable(path));
      if (!TRY(lookup.find(tree.tree(), path)))
        return fail(ENOENT, "there is no '{}' in the store{}", printable(path),
                    path.find('\\') == std::string::npos
                        ? ""
                        : "; for exact names, make the list with find -0");
    }
  }
  if (options.format == ExportFormat::kShards)
    return export_shards(tree, options, progress, left_out);
  return Exporter(tree, options, progress, left_out).run();
}

}  // namespace packfs
