// Usage: store_client URL PATIENCE_SECONDS
// Lets the tests in Python make single calls on a remote store. Each line of input is an operation
// and its arguments; each line of output is an errno value and the result or the error.

#include <iostream>
#include <sstream>
#include <thread>

#include "packer/objects/remote/connect.h"

namespace packfs {
namespace {

class Client {
 public:
  Client(const std::string& url, int patience)
      : store_(connect_to_store(url, {std::chrono::seconds(patience), stop_.get_token()})) {}

  Result<std::string> run(const std::string& line) {
    if (!store_) return fail(store_.error());
    ObjectStore& store = **store_;
    std::string operation, name, text, out;
    size_t repeats = 1;
    std::istringstream(line) >> operation >> name >> text >> repeats;
    if (operation == "put" || operation == "begin") {
      upload_ = TRY(store.create(name));
      for (size_t i = 0; i < repeats; ++i) TRY(upload_->append(text));
      if (operation == "put") TRY(std::exchange(upload_, nullptr)->finish());
    } else if (operation == "copy") {
      TRY(store.copy_in(*TRY(system_disk().open(text, OpenMode::kRead)), name));
    } else if (operation == "open" || operation == "get" || operation == "read") {
      if (operation != "read") object_ = TRY(store.open(name));
      if (operation != "open") out = TRY(object_->read(0, TRY(object_->size())));
    } else if (operation == "list") {
      for (const DirectoryEntry& entry : TRY(store.list(name))) out += entry.name + " ";
    } else if (operation == "remove") {
      TRY(store.remove(name));
    } else if (operation == "sweep") {
      TRY(store.remove_unfinished(name, any_upload));
    } else if (operation == "probe") {
      TRY(check_put_if_absent(store));
    } else if (operation == "crowd") {
      out = open_in_a_crowd(store, name);
    } else if (operation == "stop-soon") {
      stopper_ = std::jthread([this] {
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        stop_.request_stop();
      });
    } else if (operation == "counts") {
      const RemoteCounts counts = remote_counts();
      out = fmt::format("{} {} {}", counts.requests, counts.retries, counts.failures);
    } else {
      return fail(EINVAL, "unknown operation");
    }
    return out;
  }

 private:
  static std::string open_in_a_crowd(ObjectStore& store, const std::string& name) {
    std::vector<std::string> codes(200);
    std::vector<std::jthread> threads;
    for (std::string& code : codes) {
      threads.emplace_back([&] {
        const auto object = store.open(name);
        code = std::to_string(object ? 0 : object.error().code);
      });
    }
    threads.clear();
    std::string out;
    for (const std::string& code : codes) out += code + " ";
    return out;
  }

  std::stop_source stop_;
  Result<std::unique_ptr<ObjectStore>> store_;
  std::unique_ptr<Upload> upload_;
  std::shared_ptr<const Readable> object_;
  std::jthread stopper_;
};

}  // namespace
}  // namespace packfs

int main(int count, char** arguments) {
  if (count != 3) return 2;
  packfs::Client client(arguments[1], std::stoi(arguments[2]));
  for (std::string line; std::getline(std::cin, line);) {
    const auto result = client.run(line);
    std::cout << (result ? 0 : result.error().code) << " "
              << (result ? *result : result.error().message) << std::endl;
  }
}
