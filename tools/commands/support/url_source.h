#pragma once

// A SOURCE on S3 or HDFS.

#include "packer/fetching/remote_source.h"
#include "packer/interchange/archive.h"
#include "tools/cli/console.h"
#include "tools/cli/json.h"

namespace packfs {

struct UrlSourceOptions {
  size_t jobs = kAutomaticJobs;
  bool as_directory = false;  // a HAR or a folder of SequenceFiles is taken as loose files
  ArchiveOptions archive;     // its `interrupted` holds for loose files too
  std::string store_url;      // of the store that is to be left out, if that is remote
  Accepts accepts = [](const std::string& /*path*/, bool /*is_directory*/) { return true; };
  WillRead will_read = [](const Item& /*item*/) { return false; };
  PathRange range;  // of loose files
};

struct UrlSource {
  std::unique_ptr<Source> source;
  RemoteSource* loose = nullptr;  // the same, unless it is an archive
  std::shared_ptr<Fetcher> fetcher;
  bool is_folder = true;
};

// `url` is canonical. Fails with ENOENT if nothing is there.
Result<UrlSource> open_url_source(const std::string& url, const UrlSourceOptions& options);

// Tells the user what the items so far did not show, and adds it to the report.
void report_notes(const RemoteSource& source, Console& console, Json& json);

}  // namespace packfs
