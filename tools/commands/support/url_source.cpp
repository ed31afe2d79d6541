#include "tools/commands/support/url_source.h"

#include "index/tree/path.h"
#include "packer/fetching/remote_archive.h"
#include "packer/fetching/store_in_source.h"

namespace packfs {
namespace {

std::string quoted_names(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names)
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", printable(name));
  return text;
}

}  // namespace

Result<UrlSource> open_url_source(const std::string& url, const UrlSourceOptions& options) {
  FetchOptions fetching{.interrupted = options.archive.interrupted};
  if (options.jobs != kAutomaticJobs) fetching.jobs = options.jobs;
  std::optional<std::string> store;
  if (!options.store_url.empty())
    store = TRY(find_store_in_source(url, options.store_url, fetching));
  fetching.range = options.range;
  const auto fetcher = TRY(Fetcher::connect(url, fetching));
  const RemoteEntry top = TRY(fetcher->examine(""));
  const bool is_folder = top.kind != RemoteEntry::Kind::kFile;
  if (options.as_directory && !is_folder)
    return fail(ENOTDIR, "{} is a file, not a directory", url);
  if (!options.as_directory) {
    if (auto archive = TRY(open_remote_archive(fetcher, url, top, options.archive)))
      return UrlSource{filtered(std::move(archive), options.accepts), nullptr, fetcher, is_folder};
  }
  const auto accepts = [store, wanted = options.accepts](const std::string& path, bool directory) {
    return !(store && is_within(path, *store)) && wanted(path, directory);
  };
  auto loose = std::make_unique<RemoteSource>(fetcher, top, accepts, options.will_read);
  RemoteSource* same = loose.get();
  return UrlSource{std::move(loose), same, fetcher};
}

void report_notes(const RemoteSource& source, Console& console, Json& json) {
  const RemoteSource::Notes& notes = source.notes();
  json.number("folder_markers", notes.markers);
  if (notes.markers > 0) {
    console.complain(fmt::format("{} folder markers are no files, and stay at the source: {}{}",
                                 notes.markers, quoted_names(notes.some_markers),
                                 notes.markers > notes.some_markers.size() ? " and more" : ""));
  }
  if (!notes.unknown_users.empty()) {
    console.complain("your user stands in for owners that this machine does not know, such as " +
                     quoted_names(notes.unknown_users));
  }
  if (!notes.unknown_groups.empty()) {
    console.complain("your group stands in for groups that this machine does not know, such as " +
                     quoted_names(notes.unknown_groups));
  }
}

}  // namespace packfs
