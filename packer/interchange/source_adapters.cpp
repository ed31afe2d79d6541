#include "packer/interchange/source_adapters.h"

#include <atomic>
#include <thread>

#include "base/exceptions.h"

namespace packfs {
namespace {

class Filtered final : public Source {
 public:
  Filtered(std::unique_ptr<Source> all, Accepts accepts)
      : all_(std::move(all)), accepts_(std::move(accepts)) {}

  Result<std::optional<Item>> next() override {
    while (true) {
      auto item = TRY(all_->next());
      if (!item || item->path.empty() || accepts_(item->path, S_ISDIR(item->mode))) return item;
    }
  }
  Result<Piece> read() override { return all_->read(); }
  Position position() const override { return all_->position(); }

 private:
  std::unique_ptr<Source> all_;
  Accepts accepts_;
};

class Counted final : public Source {
 public:
  Counted(std::unique_ptr<DirectorySource> walk, const std::string& path, WalkOptions options)
      : walk_(std::move(walk)) {
    options.names_only = true;
    options.jobs = 1;
    counter_ = std::jthread([this, path, options](const std::stop_token& stop) {
      if (!sleep_unless_stopped(stop, std::chrono::seconds(5))) return;
      std::ignore = catching([&] {
        const auto ahead = DirectorySource::open(path, options);
        while (ahead && !stop.stop_requested() && (*ahead)->next().value_or(std::nullopt)) {
        }
        if (ahead) total_ = (*ahead)->position().done;
        return Status();
      });
    });
  }

  Result<std::optional<Item>> next() override { return walk_->next(); }
  Result<Piece> read() override { return walk_->read(); }
  Position position() const override { return {walk_->position().done, total_}; }
  void decline() override { walk_->decline(); }
  std::vector<std::string> shunned() const override { return walk_->shunned(); }

 private:
  std::unique_ptr<DirectorySource> walk_;
  std::atomic<uint64_t> total_ = 0;
  std::jthread counter_;
};

}  // namespace

std::unique_ptr<Source> filtered(std::unique_ptr<Source> all, Accepts accepts) {
  return std::make_unique<Filtered>(std::move(all), std::move(accepts));
}

std::unique_ptr<Source> counted(std::unique_ptr<DirectorySource> walk, const std::string& path,
                                WalkOptions options) {
  return std::make_unique<Counted>(std::move(walk), path, std::move(options));
}

}  // namespace packfs
