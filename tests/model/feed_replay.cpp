#include "tests/model/feed_replay.h"

#include "packer/history/feed.h"

namespace packfs::model {
namespace {

bool apply(const Event& event, const Paths& source, Paths& copy) {
  const auto is_directory = [&](const std::string& path) {
    return path.empty() || (copy.contains(path) && S_ISDIR(copy.at(path).mode));
  };
  const std::string& path = event.path;
  if (!is_directory(std::string(directory_of(path)))) return false;
  if (event.kind == Event::Kind::kDeleted) {
    const auto below = copy.lower_bound(path + "/");
    return (below == copy.end() || !is_within(below->first, path)) && copy.erase(path) == 1;
  }
  if (event.kind == Event::Kind::kRenamed) {
    if (!copy.contains(event.from) || is_directory(event.from) || is_directory(path)) return false;
    copy[path] = copy.extract(event.from).mapped();
    return true;
  }
  const bool modified = event.kind == Event::Kind::kModified;
  if (copy.contains(path) != modified || !source.contains(path)) return false;
  if (modified && is_directory(path) != S_ISDIR(source.at(path).mode)) return false;
  copy[path] = source.at(path);
  return true;
}

}  // namespace

void replay_feed(const Model& model, CommitNumber number) {
  Paths copy = paths_of(model.commits().at(number - 1));
  const Paths source = paths_of(model.commits().at(number));
  must(read_feed(model.volume(), {number - 1, number}, [&](auto&, const Event& event) -> Status {
    if (apply(event, source, copy)) return {};
    return fail(EINVAL, "event {} on '{}' does not apply", static_cast<int>(event.kind),
                printable(event.path));
  }));
  if (copy != source)
    require_none(fmt::format("the feed of commit {} leaves another tree", number));
}

}  // namespace packfs::model
