#pragma once

#include "packer/engine/leaves/leaf_table.h"

namespace packfs {

// Starts the name under which a listing shows a damaged leaf. The leaf's id follows.
inline constexpr std::string_view kUnreadablePrefix = "packfs-damaged-files-";

// See LeafTable::seek.
std::unique_ptr<Cursor> seek_with_leaves(const LeafTable& table, std::string_view prefix,
                                         std::string_view from);

}  // namespace packfs
