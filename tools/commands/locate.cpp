#include <set>

#include "packer/history/feed.h"
#include "packer/history/when.h"
#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/url.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/patterns.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

constexpr uint64_t kLocateVersion = 1;

// Prints the lines of docs/spark.md.
class Locations {
 public:
  Locations(const View& view, Console& console)
      : view_(view), output_(console), progress_(progress_on(console)) {}

  Status add_store(const std::string& store, CommitNumber commit, bool encrypted) {
    Json json;
    json.text("type", "store").number("version", kLocateVersion).text("store", store);
    json.number("commit", commit);
    if (encrypted) json.flag("encrypted", true);
    if (store.starts_with("s3://")) {
      // Readers elsewhere must ask the same server, whatever their own settings say.
      const std::string bucket = TRY(parse_store_url(store)).hosts[0];
      const S3Endpoint endpoint = TRY(find_s3_endpoint(AwsProfile(), bucket));
      json.text("bucket_url", endpoint.bucket_url).text("region", endpoint.region);
    }
    return output_.add(json.line());
  }

  Status add(const std::string& path, const Inode& inode) {
    TRY(progress_({}, 0, 0));
    if (!inode.is_file()) return {};
    std::string pieces;
    bool lost = false;
    for (const Extent& extent : TRY(view_.tree().extents(inode))) {
      lost |= extent.content == kLostContent;
      if (extent.length == 0 || extent.content == kLostContent) continue;
      const Content content = TRY(load_content(*view_.sources().state, extent.content));
      TRY(add_container(content.container));
      pieces += fmt::format(R"({}[{},{},{},{},{},{},"{:016x}"])", pieces.empty() ? "" : ",",
                            extent.offset, extent.length, extent.skip, content.container,
                            content.offset, content.size, content.hash);
    }
    // Only the path needs the JSON library, which would take most of the time.
    const std::string named = Json().text("path", path).line();
    return output_.add(
        fmt::format(R"({{"type":"file",{},"size":{},"mtime":{},"mtime_nanos":{},"pieces":[{}]{}}})"
                    "\n",
                    named.substr(1, named.size() - 3), inode.size, inode.mtime.seconds,
                    inode.mtime.nanos, pieces, lost ? R"(,"lost":true)" : ""));
  }

  Status finish() { return output_.flush(); }

 private:
  Status add_container(ContainerId id) {
    if (!containers_.insert(id).second) return {};
    const Container container = TRY(load_container(*view_.sources().state, id));
    return output_.add(
        Json()
            .text("type", "container")
            .number("id", id)
            .text("object", container_format::object_name(container))
            .number("size", container.stored_bytes)
            .number("seek_table_size", container_format::seek_table_bytes(container.frames))
            .text("seek_table_hash", fmt::format("{:016x}", container.seek_table_hash))
            .line());
  }

  const View& view_;
  BufferedOutput output_;
  Progress progress_;
  std::set<ContainerId> containers_;
};

Result<std::set<std::string>> changed_paths(Volume& volume, const FeedQuery& query) {
  std::set<std::string> paths;
  TRY(read_feed(volume, query, [&](const Commit&, const Event& event) {
    if (event.kind == Event::Kind::kRenamed) paths.erase(event.from);
    if (event.kind == Event::Kind::kDeleted) {
      paths.erase(event.path);
    } else {
      paths.insert(event.path);
    }
    return Status();
  }));
  return paths;
}

Status add_tree(const Tree& tree, const PathFilter& filter, Locations& locations) {
  const auto visit = [&](const std::string& path, Link, const Inode& inode) -> Result<bool> {
    if (!path.empty() && !filter.accepts(path, inode.is_directory())) return false;
    TRY(locations.add(path, inode));
    return inode.is_directory();
  };
  const Inode top = TRY(tree.resolve(filter.below));
  return TRY(visit(filter.below, {}, top)) ? tree.walk(top.ino, filter.below, visit) : Status();
}

Result<int> run_locate(const Arguments& arguments, Console& console) {
  const std::string store = TRY(store_of(arguments.get(kTarget.name)));
  const auto volume = TRY(open_as_others_see_it(store));
  const auto when = [&](std::string_view text, bool as_start) {
    return as_usage(resolve_when(*volume->state(), text, volume->now(), as_start));
  };
  FeedQuery query{
      .until = TRY(when(arguments.has("--as-of") ? arguments.get("--as-of") : "latest",
                        /*as_start=*/false)),
      .filter = path_filter_from(arguments, TRY(Session{*volume, console, arguments}.path())),
      .progress = progress_on(console)};
  if (arguments.has("--since"))
    query.after = TRY(when(arguments.get("--since"), /*as_start=*/true));
  if (query.until < query.after) return fail(kWrongUsage, "--as-of is before --since");

  const View view = TRY(volume->reader().view_at(query.until));
  Locations locations(view, console);
  TRY(locations.add_store(volume->url().empty() ? store : volume->url(), query.until,
                          volume->safeguards().is_encrypted()));
  if (query.after == 0) {
    TRY(add_tree(view.tree(), query.filter, locations));
  } else {
    // A reader that resumes must outlive its directory, so this is no error.
    if (const auto top = view.tree().resolve(query.filter.below); top.failed_with(ENOENT))
      console.complain("warning: " + top.error().message);
    for (const std::string& path : TRY(changed_paths(*volume, query)))
      TRY(locations.add(path, TRY(view.tree().resolve(path))));
  }
  TRY(locations.finish());
  return 0;
}

}  // namespace

Command locate_command() {
  using enum Parameter::Kind;
  return {.name = "locate",
          .summary = "Say where the bytes of committed files are, as JSON Lines for other readers",
          .example = "packfs locate s3://bucket/landing events --since '1h ago'",
          .parameters = {kTarget,
                         {kOptional, "PATH", "only this file, or what is below this directory"},
                         {kOption, "--as-of", std::string(kWhenHelp), "WHEN"},
                         {kOption, "--since", "only files created, modified or renamed after this",
                          "WHEN"},
                         kInclude,
                         kExclude,
                         kExcludeFrom,
                         kExcludeTemporary},
          .alone = run_locate};
}

}  // namespace packfs
