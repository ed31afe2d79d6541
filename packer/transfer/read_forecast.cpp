#include "packer/transfer/read_forecast.h"

#include "index/tree/path_finder.h"
#include "packer/transfer/import_committer.h"
#include "packer/transfer/item_comparison.h"

namespace packfs {
namespace {

// `decide` is given the item and its copy in the tree, if there is one.
WillRead forecast_by(Volume& volume, std::string into,
                     std::function<bool(const Item&, const std::optional<Inode>&)> decide) {
  return [&volume, into = std::move(into), decide = std::move(decide),
          lookup = Lookup()](Item item) mutable {
    if (!admit(item, into)) return false;
    const auto present = lookup.find(volume.reader().view().tree(), item.path);
    return present && decide(item, *present);
  };
}

}  // namespace

WillRead read_by_import(Volume& volume, std::string into, Existing existing) {
  return forecast_by(volume, std::move(into), [existing](const Item& item, const auto& present) {
    return !present ||
           (!seems_same_file(item, *present) &&
            takes_name(item, *present, {.existing = existing}, InodeSet()).value_or(false));
  });
}

WillRead read_by_verify(Volume& volume, std::string into) {
  return forecast_by(volume, std::move(into), [](const Item& /*item*/, const auto& present) {
    return present && present->is_file();
  });
}

}  // namespace packfs
