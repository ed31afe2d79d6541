#include "tools/daemon/control.h"

#include <filesystem>
#include <future>

#include "tests/support/expect.h"
#include "tools/client/control_client.h"

namespace packfs {
namespace {

class ControlSocket : public testing::Test, public Console {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(store.data()), nullptr); }
  void TearDown() override {
    server.reset();
    std::filesystem::remove_all(store);
  }

  void serve(ControlServer::Handler handler) {
    KeeperLink none;
    server = must(ControlServer::listen(store, none));
    server->start([] { return ""; }, std::move(handler));
  }
  int run(const std::string& request) { return must(run_in_daemon(store, request, *this)).value(); }

  Status print(std::string_view /*text*/) override { return {}; }
  void complain(std::string_view line) override { complaint = line; }
  void show_progress(std::string_view /*line*/) override { on_progress(); }
  bool interrupted() override { return false; }

  std::string store = testing::TempDir() + "packfs-XXXXXX";
  std::unique_ptr<ControlServer> server;
  std::string complaint;
  std::function<void()> on_progress;
};

TEST_F(ControlSocket, AnExceptionFailsItsCommandOnly) {
  serve([](const std::string& request, Caller, Console&) {
    if (request == "here") throw std::bad_alloc();
    if (request == "in a thread") std::async([] { throw std::length_error("too long"); }).get();
    return 0;
  });
  EXPECT_EQ(run("here"), 1);
  EXPECT_EQ(complaint, "out of memory");
  EXPECT_EQ(run("in a thread"), 1);
  EXPECT_TRUE(complaint.ends_with("too long"));
  EXPECT_EQ(run("well"), 0);
}

TEST_F(ControlSocket, AClientThatStopsReadingHoldsUpNoWork) {
  std::promise<void> work;
  const std::future<void> done = work.get_future();
  serve([&](const std::string&, Caller, Console& console) {
    for (int step = 0; step < 20'000; ++step) console.show_progress(std::string(100, '.'));
    work.set_value();
    return 0;
  });
  std::optional<std::future_status> meanwhile;
  on_progress = [&] {
    if (!meanwhile) meanwhile = done.wait_for(std::chrono::seconds(30));
  };
  EXPECT_EQ(run("long"), 0);
  EXPECT_EQ(meanwhile, std::future_status::ready);
}

}  // namespace
}  // namespace packfs
