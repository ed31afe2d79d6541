#include "packer/fetching/remote_archive.h"

#include <algorithm>
#include <map>

#include "index/tree/path.h"
#include "packer/interchange/stored_file.h"

namespace packfs {
namespace {

// Fetches what is expected in pieces, several at a time, and anything else when it is asked for.
class RemoteFile final : public StoredFile {
 public:
  RemoteFile(std::shared_ptr<Fetcher> fetcher, RemoteEntry entry)
      : fetcher_(std::move(fetcher)), entry_(std::move(entry)) {}

  uint64_t size() const override { return entry_.size; }

  void expect(const std::vector<ByteRange>& ranges) override {
    // A gap of this size costs about as much as a request does.
    constexpr uint64_t kMostGapBytes = 64 * kKiB;
    planned_.clear();
    for (const ByteRange& range : ranges) {
      if (planned_.empty() || range.offset > planned_.back().end() + kMostGapBytes) {
        if (range.length > 0) planned_.push_back(range);
      } else if (range.end() > planned_.back().end()) {
        planned_.back().length = range.end() - planned_.back().offset;
      }
    }
  }

  Result<std::string> read(uint64_t offset, size_t count) override {
    if (offset >= size()) return std::string();
    while (offset >= held_.end() && take_next_piece(offset)) {
    }
    if (offset < held_.offset || offset >= held_.end()) {
      const uint64_t length = std::min({uint64_t{count}, size() - offset, kFetchBytes});
      return fetcher_->take(fetcher_->read(entry_, offset, length));
    }
    if (!bytes_) return fail(bytes_.error());
    return bytes_->substr(offset - held_.offset, count);
  }

 private:
  static constexpr uint64_t kMostAheadBytes = 64 * kMiB;

  struct Fetch {
    ByteRange range;
    Task<std::string> task;
  };

  // False if the next one starts after `offset`, or there is none.
  bool take_next_piece(uint64_t offset) {
    // It starts with one request, as recognising a format needs no more.
    while (!planned_.empty() && fetches_.size() < most_fetches_ && ahead_bytes_ < kMostAheadBytes) {
      ByteRange& rest = planned_.front();
      const ByteRange piece{rest.offset, std::min(rest.length, kFetchBytes)};
      fetches_.push_back({piece, fetcher_->read(entry_, piece.offset, piece.length)});
      ahead_bytes_ += piece.length;
      rest = {piece.end(), rest.length - piece.length};
      if (rest.length == 0) planned_.pop_front();
    }
    if (fetches_.empty() || fetches_.front().range.offset > offset) return false;
    most_fetches_ = std::min(most_fetches_ * 2, 2 * fetcher_->jobs());
    Fetch fetch = std::move(fetches_.front());
    fetches_.pop_front();
    ahead_bytes_ -= fetch.range.length;
    if (fetch.range.end() <= offset) return true;  // its members were passed over
    held_ = fetch.range;
    bytes_ = fetcher_->take(std::move(fetch.task));
    return true;
  }

  const std::shared_ptr<Fetcher> fetcher_;
  const RemoteEntry entry_;
  std::deque<ByteRange> planned_;  // and not asked for yet
  std::deque<Fetch> fetches_;
  size_t most_fetches_ = 1;
  uint64_t ahead_bytes_ = 0;
  ByteRange held_;
  Result<std::string> bytes_;  // of held_
};

class RemoteFolder final : public StoredFolder {
 public:
  explicit RemoteFolder(std::shared_ptr<Fetcher> fetcher) : fetcher_(std::move(fetcher)) {}

  Result<std::shared_ptr<StoredFile>> open(const std::string& name) override {
    if (!is_name(name)) return fail(EINVAL, "{} is not a regular file", printable(name));
    RemoteEntry entry = listed_.contains(name) ? listed_[name] : TRY(fetcher_->examine(name));
    if (entry.kind != RemoteEntry::Kind::kFile || !entry.problem.empty())
      return fail(EINVAL, "{} is not a regular file", printable(name));
    return std::make_shared<RemoteFile>(fetcher_, std::move(entry));
  }

  Status each_name(const std::function<bool(const std::string&)>& visit) override {
    std::string cursor;
    std::optional<std::string> last;
    do {
      const RemotePage page = TRY(fetcher_->take(fetcher_->list("", cursor)));
      for (const RemoteEntry& entry : page.entries) {
        // S3 lists all that is below a name.
        const std::string name = entry.path.substr(0, entry.path.find('/'));
        if (name == entry.path) listed_[name] = entry;
        if (std::exchange(last, name) != name && !visit(name)) return {};
      }
      cursor = page.next;
    } while (!cursor.empty());
    return {};
  }

 private:
  const std::shared_ptr<Fetcher> fetcher_;
  std::map<std::string, RemoteEntry> listed_;  // spares each part some requests
};

}  // namespace

Result<std::unique_ptr<Source>> open_remote_archive(const std::shared_ptr<Fetcher>& fetcher,
                                                    const std::string& url, const RemoteEntry& top,
                                                    const ArchiveOptions& options) {
  StoredArchive archive{url, top.mtime};
  if (top.kind == RemoteEntry::Kind::kFile) {
    archive.file = std::make_shared<RemoteFile>(fetcher, top);
  } else {
    archive.folder = std::make_shared<RemoteFolder>(fetcher);
  }
  return open_archive(archive, options);
}

}  // namespace packfs
