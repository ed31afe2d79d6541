// Merges small CSV or JSON Lines files into large ones.

#include <sys/stat.h>

#include "base/text.h"
#include "packer/interchange/sink.h"
#include "packer/interchange/text_table.h"

namespace packfs {
namespace {

constexpr uint64_t kMaxFileBytes = 256 * kMiB;  // each is held in memory
constexpr uint64_t kMostNamed = 20;

Result<TextTable> parse(std::string_view name, std::string_view text) {
  const std::string suffix = lower_case(name.substr(std::min(name.rfind('.'), name.size())));
  if (suffix == ".csv" || suffix == ".tsv") return parse_csv(text);
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (suffix == ".json" || suffix == ".jsonl" || suffix == ".ndjson" ||
      first == std::string_view::npos || text[first] == '{') {
    return parse_json_lines(text);
  }
  return fail(EINVAL, "it is not JSON Lines, and its name does not end in .csv or .tsv");
}

std::string describe(const std::string& path, const TextTable& table) {
  constexpr size_t kShownBytes = 200;
  const std::string shown = table.header.substr(0, std::min(table.header.size() - 1, kShownBytes));
  return fmt::format("\n  {}: {}", printable(path),
                     table.columns.empty() ? "(JSON Lines)" : printable(shown));
}

// The folders named KEY=VALUE on a file's path, which Spark and Hive read as columns.
std::string partition_of(std::string_view path) {
  std::string folders;
  for (const std::string_view name : split(directory_of(path), '/')) {
    if (name.find('=', 1) != std::string_view::npos) folders.append(name) += '/';
  }
  return folders;
}

class TextSink final : public Sink {
 public:
  TextSink(Destination& folder, const PartPlan& plan, Losses& losses)
      : folder_(folder), parts_(folder, plan), losses_(losses) {}

  Status add(const Item& item, const Body& body) override {
    if (S_ISDIR(item.mode) || !losses_.flatten(item, body)) return {};
    if (item.size > kMaxFileBytes)
      return fail(kLeftOut, "it is over 256 MiB, and needs no merging");
    std::string bytes;
    TRY(body.copy({0, item.size}, [&](std::string_view piece) {
      bytes += piece;
      return Status();
    }));
    const auto text = decode_text(std::move(bytes));
    auto table = text ? parse(base_name(item.path), *text) : fail(text.error());
    if (!table) return fail(kLeftOut, "{}", table.error().message);
    losses_.add("names, owners, modes and times", item.path);
    if (!is_utf8(*text)) losses_.add("which encoding a file has, where it is not UTF-8", item.path);
    if (table->header.empty() && table->rows.empty()) return {};
    return append(item, *table);
  }

  Status finish(bool /*whole*/) override {
    if (differing_ > 0) {
      if (differing_ > kMostNamed)
        named_ += fmt::format("\n  and {} more", differing_ - kMostNamed);
      return fail(EINVAL, "these files cannot be merged, as their headers differ from the first:{}",
                  named_);
    }
    TRY(parts_.flush());
    return folder_.publish();
  }

 private:
  Status append(const Item& item, const TextTable& table) {
    if (!first_) {
      first_ = {table.header, table.columns, table.delimiter};
      named_ = describe(item.path, table);
    }
    if (table.columns != first_->columns || table.delimiter != first_->delimiter) {
      if (++differing_ <= kMostNamed) named_ += describe(item.path, table);
    }
    // The rest is only read, to name all that differ.
    if (differing_ > 0) return {};
    const char* suffix = table.columns.empty()     ? ".jsonl"
                         : table.delimiter == "\t" ? ".tsv"
                                                   : ".csv";
    TRY(parts_.move_to(partition_of(item.path)));
    Output& part = *TRY(parts_.place(item.size, table.rows.size(), suffix));
    if (part.size() == 0) TRY(part.write(first_->header));
    return part.write(table.rows);
  }

  Destination& folder_;
  Parts parts_;
  Losses& losses_;
  std::optional<TextTable> first_;  // without its rows
  uint64_t differing_ = 0;
  std::string named_;
};

}  // namespace

std::unique_ptr<Sink> text_sink(Destination& folder, const PartPlan& plan, Losses& losses) {
  return std::make_unique<TextSink>(folder, plan, losses);
}

}  // namespace packfs
