#pragma once

#include "packer/transfer/mirror.h"

namespace packfs {

// Told "created", "replaced", "updated" or "deleted", with a path in the tree.
using ForeseenChange =
    std::function<Status(std::string_view change, const std::string& path, bool is_directory)>;

// Says what import_tree would do, or with `mirror` what mirror_tree would, and changes nothing. It
// reads no more than it takes to compare, so a file may still fail when it is imported.
Status preview_import(Volume& volume, Source& source, ImportOptions options,
                      const std::optional<MirrorOptions>& mirror, const Progress& progress,
                      const Complaint& complain, const ForeseenChange& tell, ImportReport& report);

}  // namespace packfs
