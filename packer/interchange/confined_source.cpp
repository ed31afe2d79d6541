#include "packer/interchange/confined_source.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>

#include "base/coding.h"
#include "packer/interchange/stream.h"

namespace packfs {
namespace {

// What one call of the source gave. On the pipe, four bytes of length precede it.
struct Reply {
  enum class Kind : uint8_t { kItem, kPiece, kFailedPiece, kFailure, kEnd };

  Kind kind = Kind::kEnd;
  Item item;
  uint64_t offset = 0;
  std::string bytes;  // or the message of a failure
  uint64_t code = 0;
  Source::Position position;

  PACKFS_FIELDS(kind, item.path, item.mode, item.uid, item.gid, item.atime, item.mtime, item.size,
                item.device, item.target, item.problem, offset, bytes, code, position.done,
                position.total)
};

Status send_reply(int pipe, const Reply& reply) {
  const std::string encoded = encode(reply);
  std::string length;
  put_fixed(length, encoded.size(), 4);
  return write_all(pipe, length + encoded, "a pipe");
}

Reply failure_reply(Reply::Kind kind, const Error& error) {
  return {.kind = kind, .bytes = error.message, .code = static_cast<uint64_t>(error.code)};
}

Status send_all(Source& source, int pipe) {
  while (const auto item = TRY(source.next())) {
    TRY(send_reply(pipe,
                   {.kind = Reply::Kind::kItem, .item = *item, .position = source.position()}));
    for (bool more = S_ISREG(item->mode); more;) {
      const auto piece = source.read();
      more = piece && !piece->bytes.empty();
      TRY(send_reply(pipe, piece ? Reply{.kind = Reply::Kind::kPiece,
                                         .offset = piece->offset,
                                         .bytes = std::string(piece->bytes),
                                         .position = source.position()}
                                 : failure_reply(Reply::Kind::kFailedPiece, piece.error())));
    }
  }
  return send_reply(pipe, {.position = source.position()});
}

// Leaves the parent's signals, locks and mount to the parent.
Status confine_this_process(const Confinement& confinement, int pipe) {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  const auto [low, high] = std::minmax(confinement.descriptor, pipe);
  for (const auto& [from, until] : {std::pair{0, low}, {low + 1, high}, {high + 1, INT32_MAX}}) {
    if (from < until) ::close_range(from, until - 1, 0);
  }
  uint64_t pages = 0;
  rlimit limit{};
  if (!(std::ifstream("/proc/self/statm") >> pages) || ::getrlimit(RLIMIT_AS, &limit) != 0) {
    return fail_errno("read", "/proc/self/statm");
  }
  limit.rlim_cur = std::min(limit.rlim_cur, pages * ::getpagesize() + confinement.memory_bytes);
  return ::setrlimit(RLIMIT_AS, &limit) == 0 ? Status() : fail(errno);
}

// Nothing may unwind into the parent's copy of the stack.
[[noreturn]] void run_confined(const Confinement& confinement, int pipe,
                               const std::function<Result<std::unique_ptr<Source>>()>& open) {
  try {
    const Status limited = confine_this_process(confinement, pipe);
    const auto source = limited ? open() : fail(limited.error());
    const Status sent = source ? send_all(**source, pipe) : fail(source.error());
    if (!sent) std::ignore = send_reply(pipe, failure_reply(Reply::Kind::kFailure, sent.error()));
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

class ConfinedSource final : public Source {
 public:
  ConfinedSource(pid_t child, Descriptor pipe, const Confinement& confinement)
      : child_(child),
        pipe_(std::move(pipe)),
        name_(confinement.name),
        replies_(pipe_.get(), std::nullopt, uncounted_) {
    replies_.interrupted = confinement.interrupted;
  }
  ConfinedSource(const ConfinedSource&) = delete;

  ~ConfinedSource() override {
    ::kill(child_, SIGKILL);
    while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  Result<std::optional<Item>> next() override {
    while (!ended_) {
      TRY(receive());
      if (reply_.kind == Reply::Kind::kItem) {
        in_file_ = S_ISREG(reply_.item.mode);
        return std::move(reply_.item);
      }
    }
    if (reply_.kind == Reply::Kind::kFailure) return failure();
    return std::nullopt;
  }

  Result<Piece> read() override {
    if (in_file_) TRY(receive());
    in_file_ = reply_.kind == Reply::Kind::kPiece && !reply_.bytes.empty();
    if (reply_.code != 0) return failure();
    return Piece{reply_.offset, reply_.bytes};
  }

  Position position() const override { return reply_.position; }

 private:
  Status receive() {
    auto bytes = replies_.take_exactly(4);
    if (bytes) bytes = replies_.take_exactly(Decoder(*bytes).fixed(4));
    if (bytes.failed_with(kDamaged)) {
      return fail(kDamaged, "cannot read {}: it is damaged, or asks for too much memory", name_);
    }
    reply_ = TRY(decode<Reply>(TRY(std::move(bytes))));
    ended_ = reply_.kind == Reply::Kind::kEnd || reply_.kind == Reply::Kind::kFailure;
    return {};
  }

  Failure failure() const { return fail(Error{static_cast<int>(reply_.code), reply_.bytes}); }

  const pid_t child_;
  const Descriptor pipe_;
  const std::string name_;
  Meter uncounted_{{}, 0};
  FileStream replies_;
  Reply reply_;
  bool in_file_ = false;
  bool ended_ = false;
};

}  // namespace

Result<std::unique_ptr<Source>> confined(
    const Confinement& confinement, const std::function<Result<std::unique_ptr<Source>>()>& open) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail(errno);
  Descriptor from_child(ends[0]);
  const Descriptor to_parent(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("start a process for", confinement.name);
  if (child == 0) run_confined(confinement, to_parent.get(), open);
  return std::make_unique<ConfinedSource>(child, std::move(from_child), confinement);
}

}  // namespace packfs
