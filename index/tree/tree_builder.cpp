#include "index/tree/tree_builder.h"

#include "base/text.h"

namespace packfs {

TreeBuilder::TreeBuilder(Overlay& overlay, Time time)
    : look_([table = std::shared_ptr<const Table>(std::shared_ptr<void>(), &overlay)] {
        return table;
      }),
      apply_([&overlay, time](Change change) { return apply_change(overlay, time, change); }) {}

Result<std::optional<Inode>> TreeBuilder::find(std::string_view path) {
  return lookup_.find(Tree(*look_()), path);
}

Result<std::optional<Ino>> TreeBuilder::find_directory(std::string_view path) {
  const Lookup::Reached reached = TRY(follow(path));
  return reached.bytes == path.size() ? std::optional(reached.directory) : std::nullopt;
}

Result<std::optional<Ino>> TreeBuilder::make_directories(std::string_view path,
                                                         const MakeMissing& make) {
  const Lookup::Reached reached = TRY(follow(path));
  std::optional<Ino> directory = reached.directory;
  for (const std::string_view name : split(path.substr(reached.bytes), '/')) {
    auto inode = TRY(Tree(*look_()).find_child(*directory, name));
    if (!inode || !inode->is_directory()) inode = TRY(make(*directory, std::string(name), inode));
    if (!inode) return std::optional<Ino>();
    directory = inode->ino;
    lookup_.forget_absence();
  }
  return directory;
}

Result<Inode> TreeBuilder::create(Ino parent, const std::string& name, const Inode& model) {
  if (model.is_directory()) lookup_.forget_absence();
  return apply_(change::Create{parent, name, model.mode, model.uid, model.gid, 0, model.device,
                               model.target, /*inherit=*/false});
}

Status TreeBuilder::remove(Ino parent, const std::string& name, const Inode& present) {
  lookup_.forget(present.ino);
  TRY(apply_(change::Remove{parent, name, present.is_directory()}));
  return {};
}

Result<Inode> TreeBuilder::set_attributes(const Inode& present, const Inode& model,
                                          const Xattrs& xattrs) {
  for (const std::string& name : TRY(Tree(*look_()).xattr_names(present)))
    TRY(apply_(change::SetXattr{present.ino, name}));
  for (const auto& [name, value] : xattrs) TRY(apply_(change::SetXattr{present.ino, name, value}));
  const auto size =
      present.is_file() && present.size != model.size ? std::optional(model.size) : std::nullopt;
  return apply_(change::SetAttributes{present.ino, model.mode, model.uid, model.gid, size,
                                      model.atime, model.mtime});
}

Result<Inode> TreeBuilder::apply(Change change) {
  if (std::holds_alternative<change::Rename>(change)) lookup_ = {};
  return apply_(std::move(change));
}

Result<Xattrs> xattrs_of(const Tree& tree, const Inode& inode) {
  Xattrs xattrs;
  for (const std::string& name : TRY(tree.xattr_names(inode)))
    xattrs[name] = TRY(tree.xattr(inode, name)).value_or("");
  return xattrs;
}

}  // namespace packfs
