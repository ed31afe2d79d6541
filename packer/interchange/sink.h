#pragma once

// How a tree is written in another format.

#include <functional>

#include "index/tree/tree.h"
#include "packer/interchange/item.h"
#include "packer/interchange/output.h"

namespace packfs {

// The code of an error that costs one item, of which nothing was written. The export goes on.
inline constexpr int kLeftOut = -2;

// The bytes of a file.
struct Body {
  struct Range {
    uint64_t from, until;
  };
  using Consumer = std::function<Status(std::string_view)>;

  std::vector<Range> data;  // in order, with holes between them
  // Passes a range on in pieces, with zeros for holes.
  std::function<Status(Range, const Consumer&)> copy;
};

// What a format could not hold, though no file's bytes are lost by it.
class Losses {
 public:
  struct Loss {
    uint64_t count = 0;
    std::string example;
  };

  void add(const std::string& what, const std::string& path);
  // For a format of plain files: counts what `item` loses, and says if it is a file or a folder.
  bool flatten(const Item& item, const Body& body);
  const std::map<std::string, Loss>& all() const { return all_; }

 private:
  std::map<std::string, Loss> all_;
};

class Sink {
 public:
  virtual ~Sink() = default;

  // The top comes first, and each folder just before all that it holds. A further name of a file
  // has `link_to`, and also all that the first had.
  virtual Status add(const Item& item, const Body& body) = 0;
  // Publishes the destination. `whole` says that no item was damaged or left out.
  virtual Status finish(bool whole) = 0;
};

// Where one part ends and the next begins. No file is split.
struct PartPlan {
  uint64_t part_bytes = 0;
  // If not 0, that many parts of about one size instead, for so many files and bytes.
  uint64_t parts = 0;
  uint64_t files = 0;
  uint64_t bytes = 0;
};

// The files part-00000SUFFIX and so on.
class Parts {
 public:
  Parts(Destination& folder, const PartPlan& plan) : folder_(folder), plan_(plan) {}

  // Ends the current part if it lies in another folder than this one: "", or a path and a slash.
  Status move_to(const std::string& subfolder);
  // The part for a file of `file_bytes` that takes `stored_bytes` there. A new one is empty.
  Result<Output*> place(uint64_t file_bytes, uint64_t stored_bytes, std::string_view suffix);
  uint64_t count() const { return count_; }
  Status flush();

 private:
  bool is_full(uint64_t file_bytes, uint64_t stored_bytes) const;

  Destination& folder_;
  PartPlan plan_;
  std::string subfolder_;
  std::optional<Output> current_;
  uint64_t count_ = 0;
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
};

// The arguments must outlive the sink.
std::unique_ptr<Sink> directory_sink(Destination& folder, Losses& losses);
// Compressed if the file's suffix says so.
Result<std::unique_ptr<Sink>> tar_sink(Destination& file, Losses& losses);
Result<std::unique_ptr<Sink>> har_sink(Destination& folder, Losses& losses);
std::unique_ptr<Sink> sequence_sink(Destination& folder, const PartPlan& plan, Losses& losses);
std::unique_ptr<Sink> text_sink(Destination& folder, const PartPlan& plan, Losses& losses);

// Whether a name is that of a tar, compressed or not.
bool has_tar_suffix(std::string_view name);

}  // namespace packfs
