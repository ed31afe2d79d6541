#pragma once

#include "packer/engine/volume.h"
#include "packer/interchange/sink.h"
#include "packer/reading/fixed_tree.h"
#include "packer/reading/selection.h"

namespace packfs {

enum class ExportFormat : uint8_t { kDirectory, kTar, kHar, kSequence, kText, kShards };

struct ExportOptions {
  // It starts at a directory, which becomes the top, or at one item. If it is choosy, a directory
  // that it does not take comes along only with something that it holds.
  Selection selection;
  std::string destination;
  ExportFormat format = ExportFormat::kDirectory;
  uint64_t part_bytes = 0;  // or the most that a shard has
  uint64_t parts = 0;       // if not 0, it decides their size
};

struct Exported {
  uint64_t files = 0;  // everything but directories
  uint64_t directories = 0;
  uint64_t bytes = 0;
  uint64_t left_out = 0;
  uint64_t shards = 0;
  Losses losses;
};

// An item that is damaged, or whose bytes the format cannot take, is told to `left_out`, and the
// rest goes on. After a failure there is nothing that could pass for an export (output.h).
using LeftOut = std::function<void(const std::string& path, const std::string& cause)>;
Result<Exported> export_tree(const FixedTree& tree, const ExportOptions& options,
                             const Progress& progress, const LeftOut& left_out);

}  // namespace packfs
