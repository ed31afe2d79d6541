// Targets whose input has no checksum, and goes to the parser as it is.

#include <algorithm>

#include "base/calendar.h"
#include "base/text.h"
#include "index/tree/acl.h"
#include "index/tree/change.h"
#include "index/tree/commit_records.h"
#include "index/tree/path_finder.h"
#include "index/tree/tree.h"
#include "packer/engine/leaves/leaf_rows.h"
#include "packer/engine/leaves/name_table.h"
#include "packer/engine/leaves/number_map.h"
#include "packer/format/container_format.h"
#include "packer/format/feed_format.h"
#include "packer/format/run_format.h"
#include "packer/history/partition_date.h"
#include "packer/interchange/acl_text.h"
#include "tests/fuzz/targets.h"
#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs::fuzz {
namespace {

template <class T>
void check_record(std::string_view bytes) {
  const auto record = decode<T>(bytes);
  if (!record) return;
  const std::string stored = encode(*record);
  require(encode(must(decode<T>(stored))) == stored, "a record survives being stored");
}

// A directory (16) that holds a file (17) and a directory (18).
std::shared_ptr<Overlay> small_tree() {
  auto table = std::make_shared<Overlay>(table_of());
  make_root(*table, {}, 0, 0);
  for (Change each : {change::Create{kRootIno, "a", S_IFDIR},
                      {kFirstId, "b", S_IFREG},
                      {kFirstId, "c", S_IFDIR}}) {
    must(apply_change(*table, {}, each));
  }
  return table;
}

void check_tree(const Table& table) {
  const Tree tree(table);
  must(tree.walk(kRootIno, "", [&](const std::string& path, Link link, const Inode& inode) {
    require(must(tree.resolve(path)).ino == inode.ino, "names and entries agree");
    require(must(PathFinder(table).path(link)) == path, "links lead back to the root");
    require(std::ranges::count(must(tree.links(inode)), link) == 1, "an inode knows its links");
    uint64_t allocated = 0;
    for (const Extent& extent : must(tree.extents(inode))) allocated += extent.length;
    require(allocated == inode.allocated, "extents add up");
    return true;
  }));
}

}  // namespace

void acl(Input& input) {
  const std::string xattr = input.ConsumeRemainingBytesAsString();
  Accounts accounts;
  std::string unknown;
  std::ignore = acl_from_text(xattr, accounts, unknown);
  std::ignore = acl_to_text(xattr);
  auto parsed = Acl::parse(xattr);
  if (!parsed) return;
  require(parsed->serialize() == xattr, "an ACL is stored as it came");
  parsed->set_permissions(0751);
  require(parsed->permissions() == 0751, "an ACL holds a whole mode");
}

void text(Input& input) {
  const std::string typed = input.ConsumeRemainingBytesAsString();
  if (const auto size = parse_size(typed)) {
    require(must(parse_size(format_exact_size(*size))) == *size, "a size parses back");
  }
  if (const auto seconds = parse_duration(typed)) {
    require(must(parse_duration(format_duration(*seconds))) == *seconds, "a duration parses back");
  }
  if (const auto seconds = parse_unambiguous_duration(typed))
    require(must(parse_duration(typed)) == *seconds, "a duration has one reading");
  require(std::ranges::none_of(printable(typed), [](uint8_t byte) { return byte < ' '; }),
          "control characters are escaped");
  const Time now{1'800'000'000};
  const auto time = parse_time(typed, now);
  if (time && *time && (*time)->seconds >= 0 && (*time)->seconds < 100 * now.seconds) {
    require(must(parse_time(format_time(**time), now)).value().seconds == (*time)->seconds,
            "a time parses back");
  }
  require(partition_end(typed).value_or(0) >= 0, "a partition ends after 1970");
}

void names(Input& input) {
  const std::string name = input.ConsumeRemainingBytesAsString();
  std::ignore = run_format::parse_name(name);
  std::ignore = container_format::parse_name(name);
  std::ignore = container_format::parse_part_path(name);
}

void records(Input& input) {
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  check_record<Head>(bytes);
  check_record<std::vector<Event>>(bytes);
  check_record<Content>(bytes);
  check_record<Container>(bytes);
  check_record<Snapshot>(bytes);
  check_record<Totals>(bytes);
  if (const auto inode = decode_inode(kFirstId, bytes)) {
    const std::string stored = encode_inode(*inode);
    require(encode_inode(must(decode_inode(kFirstId, stored))) == stored, "an inode survives");
  }
  std::ignore = decode_events(bytes);
  std::ignore = decode_entry(kFirstId, bytes);
  std::ignore = decode_name("name", bytes);
  std::ignore = keys::parse_history(std::string(keys::kHistory) + bytes);
  std::ignore = extent_in_record(std::string(keys::kTree) + bytes, bytes);
}

void leaf_rows(Input& input) {
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  check_record<LeafRecord>(bytes);
  check_record<NameTable>(bytes);
  const auto slots = decode_bucket(bytes);
  require(slots ? 4 * slots->size() <= bytes.size() : slots.failed_with(kDamaged),
          "a bucket has only the fingerprints that it stores");
  const auto row = decode_number_row(bytes);
  require(row || row.failed_with(kDamaged), "a bad map is damage");
  for (const std::string_view prefix : {keys::kTree, keys::kHistory, keys::kContents}) {
    const std::string key = std::string(prefix) + bytes;
    const auto subject = subject_of(key);
    require(!subject || key.find(subject->name) != std::string::npos, "a name is part of its key");
  }
}

void transaction(Input& input) {
  const std::string bytes = input.ConsumeRemainingBytesAsString();
  check_record<Transaction>(bytes);
  // A malformed end is let pass, so that every input tries some changes.
  Decoder in(bytes);
  Transaction decoded;
  decode_from(in, decoded);
  const auto table = small_tree();
  for (Change& each : decoded.changes) {
    Overlay edits(table);
    if (apply_change(edits, decoded.time, each)) table->absorb(std::move(edits));
  }
  check_tree(*table);
}

}  // namespace packfs::fuzz
