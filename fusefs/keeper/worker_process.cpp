#include "fusefs/keeper/worker_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

namespace packfs {
namespace {

constexpr int kStandByMillis = 30'000;

// Between fork and exec, where another thread may hold any lock.
[[noreturn]] void become_worker(pid_t keeper, int program, int channel, char** argv) {
  constexpr int kCannotRun = 127;
  program = fcntl(program, F_DUPFD_CLOEXEC, kChannelFd + 1);
  dup2(channel, kChannelFd);
  fcntl(kChannelFd, F_SETFD, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == keeper) fexecve(program, argv, environ);
  _exit(kCannotRun);
}

}  // namespace

Result<WorkerProcess> WorkerProcess::start(Descriptor program, std::vector<std::string> words,
                                           const std::string& orders) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  auto [ours, theirs] = TRY(make_channel());
  const pid_t keeper = getpid(), pid = fork();
  if (pid == 0) become_worker(keeper, program.get(), theirs.get(), argv.data());
  if (pid < 0) return fail_errno("start", "a worker");
  theirs = Descriptor();
  WorkerProcess worker{std::move(program), pid, std::move(ours), std::chrono::steady_clock::now()};

  send_to(worker.channel.get(), {KeeperMessage::Kind::kOrders, kKeeperProtocol, orders});
  pollfd answer{worker.channel.get(), POLLIN};
  const bool in_time = TEMP_FAILURE_RETRY(poll(&answer, 1, kStandByMillis)) > 0;
  const auto message = in_time ? receive_from(answer.fd) : std::nullopt;
  if (message && message->kind == KeeperMessage::Kind::kStandingBy) return worker;
  const int status = worker.end();
  if (message) return fail(EIO, "{}", message->text);
  return fail(EIO, "it {}", in_time ? describe_end(status) : "did not answer");
}

int WorkerProcess::end() const {
  int status = 0;
  kill(pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

Result<Descriptor> open_trusted_program(const std::string& path, const Descriptor& running) {
  Descriptor program(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat next {
  }, last{};
  if (!program || fstat(program.get(), &next) != 0 || fstat(running.get(), &last) != 0)
    return fail_errno("run", path);
  if (next.st_uid != 0 && next.st_uid != geteuid() && next.st_uid != last.st_uid)
    return fail(EPERM, "{} belongs to another user", path);
  if ((next.st_mode & S_IWOTH) != 0) return fail(EPERM, "anybody may write to {}", path);
  return program;
}

std::string describe_end(int wait_status) {
  if (WIFSIGNALED(wait_status))
    return fmt::format("was killed by signal {}", WTERMSIG(wait_status));
  return fmt::format("ended with status {}", WEXITSTATUS(wait_status));
}

}  // namespace packfs
