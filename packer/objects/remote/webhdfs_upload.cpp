#include "packer/objects/remote/webhdfs_upload.h"

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

constexpr uint64_t kMostBufferedBytes = 16 * kMiB;

class HdfsUpload final : public Upload {
 public:
  HdfsUpload(std::shared_ptr<WebHdfsClient> client, std::string name)
      : client_(std::move(client)), name_(std::move(name)) {}

  ~HdfsUpload() override {
    if (temporaries_.empty()) return;
    client_->http().tidy("remove the unfinished upload of " + client_->url_of(name_),
                         [&](Http::Call& call) -> Status {
                           for (; !temporaries_.empty(); temporaries_.pop_back())
                             TRY(client_->remove(call, temporaries_.back()));
                           return {};
                         });
  }

  Status append(std::string_view bytes) override {
    if (sound_) sound_ = keep(bytes);
    return sound_;
  }

  Status finish() override {
    TRY(sound_);
    const std::string action = "write " + client_->url_of(name_);
    for (const auto step : {&HdfsUpload::send, &HdfsUpload::rename}) {
      TRY(client_->http().call(action, [&](Http::Call& call) {
        Status done = (this->*step)(call);
        if (done.failed_with(ENOENT)) done.error().code = EIO;
        return done;
      }));
    }
    return {};
  }

 private:
  Status keep(std::string_view bytes) {
    if (!spool_ && size_ + bytes.size() > kMostBufferedBytes) {
      auto spool = system_disk().occupy(first_of({variable("TMPDIR"), "/var/tmp"}), 1);
      if (!spool) return fail(EIO, "{}; set TMPDIR to another directory", spool.error().message);
      spool_ = *spool;
      TRY(spool_->write(0, std::exchange(buffer_, {})));
    }
    if (spool_) {
      TRY(spool_->write(size_, bytes));
    } else {
      buffer_ += bytes;
    }
    size_ += bytes.size();
    return {};
  }

  // Under a new name each time, since an attempt that was given up may still be writing.
  Status send(Http::Call& call) {
    const std::string& temporary = temporaries_.emplace_back(
        fmt::format("{}.{:016x}{}", name_, random_number(), kUnfinishedSuffix));
    TRY(client_->create(call, failed_nodes_, temporary, buffer_, spool_.get()));
    if (TRY(client_->size_of(call, temporary)) == size_) return {};
    return fail(kTransient, "the server has only a part of it");
  }

  Status rename(Http::Call& call) {
    const nlohmann::json answer =
        TRY(client_->ask(call, "PUT", temporaries_.back(),
                         "RENAME&destination=" + percent_encode(client_->path_of(name_), "/")));
    if (json_member(answer, {"boolean"}) != true) {
      // The name is taken, perhaps by an earlier attempt whose reply was lost.
      const uint64_t size = TRY(client_->size_of(call, name_));
      const auto left = client_->size_of(call, temporaries_.back());
      if (!left && !left.failed_with(ENOENT)) return fail(left.error());
      if (left || size != size_ || !TRY(has_our_bytes(call))) return fail(EEXIST);
    }
    temporaries_.pop_back();
    return {};
  }

  Result<bool> has_our_bytes(Http::Call& call) {
    for (; compared_ < size_; compared_ += kMostBufferedBytes) {
      const size_t count = std::min(kMostBufferedBytes, size_ - compared_);
      const std::string theirs = TRY(client_->read(call, failed_nodes_, name_, compared_, count));
      if (theirs != (spool_ ? TRY(spool_->read(compared_, count)) : buffer_)) return false;
    }
    return true;
  }

  const std::shared_ptr<WebHdfsClient> client_;
  const std::string name_;
  std::string buffer_;
  std::shared_ptr<File> spool_;  // instead of the buffer
  uint64_t size_ = 0;
  uint64_t compared_ = 0;
  std::vector<std::string> temporaries_;
  WebHdfsClient::FailedNodes failed_nodes_;
  Status sound_;
};

}  // namespace

std::unique_ptr<Upload> start_webhdfs_upload(std::shared_ptr<WebHdfsClient> client,
                                             std::string name) {
  return std::make_unique<HdfsUpload>(std::move(client), std::move(name));
}

}  // namespace packfs
