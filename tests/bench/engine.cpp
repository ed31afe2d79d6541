// The engine's hot paths without FUSE, on the real disk under $TMPDIR.

#include <benchmark/benchmark.h>

#include <filesystem>
#include <random>

#include "packer/engine/writable_volume.h"
#include "tests/bench/data_set.h"

namespace packfs::bench {
namespace {

constexpr size_t kStoredFiles = 100'000;
constexpr size_t kFilesPerSeal = 20'000;

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::take(std::move(result));
}

class ScratchDirectory {
 public:
  ScratchDirectory() : path_(std::filesystem::temp_directory_path() / "packfs-bench-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) must<void>(fail_errno("create", path_));
  }
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Events in one directory of a new store.
struct Landing {
  explicit Landing(size_t files) {
    while (added < files) add();
    must(volume->committer().seal());
  }

  static std::string name_of(const Sample& event) {
    return event.path.substr(event.path.find('/') + 1);
  }

  void add() {
    const Sample event = events.make(added++);
    const Inode file =
        must(volume->writer().apply(change::Create{kRootIno, name_of(event), S_IFREG}));
    must(volume->writer().write(file.ino, 0, event.bytes));
  }

  const ScratchDirectory directory;
  const DataSet events = open_data_set("random", SIZE_MAX);
  const std::unique_ptr<WritableVolume> volume =
      must(WritableVolume::open(directory.path(), {.create = true}));
  size_t added = 0;
};

const Landing& stored() {
  static const Landing landing(kStoredFiles);
  return landing;
}

void log_append(benchmark::State& state) {
  const ScratchDirectory directory;
  const auto log = must(Log::resume(system_disk(), directory.path(), 1, LogReader(1, {}), 0, {}));
  const std::string data = noise(1000, 1);
  const std::string changes = encode(Transaction{{}, {change::Write{kFirstId, {0, data.size()}}}});
  while (state.KeepRunning()) must(log->append(changes, data));
}
BENCHMARK(log_append);

// From a name to its inode.
void index_lookup(benchmark::State& state) {
  std::vector<std::string> names(kStoredFiles);
  for (size_t number = 0; number < names.size(); ++number) {
    names[number] = Landing::name_of(stored().events.make(number));
  }
  std::mt19937_64 random(names.size());
  const State::Pointer table = stored().volume->state();
  while (state.KeepRunning()) must(Tree(*table).resolve(names[random() % names.size()]));
}
BENCHMARK(index_lookup);

// From the page cache, decoded and checked.
void frame_read(benchmark::State& state) {
  CommittedState& committed = stored().volume->committed();
  const Container record =
      must(all_records<Container>(*committed.state(), keys::kContainers)).at(0);
  const auto object = must(committed.store().open(container_format::object_name(record)));
  const ContainerReader reader = must(ContainerReader::open(object, &record));
  for (size_t turn = 0; state.KeepRunning(); ++turn) {
    const size_t frame = turn % reader.frame_count();
    must(std::move(must(reader.read_frames(frame, frame + 1)).front()));
  }
}
BENCHMARK(frame_read);

// For each file: packing, syncs, reading back, the commit and the index.
void sealing(benchmark::State& state) {
  Landing landing(0);
  while (state.KeepRunningBatch(kFilesPerSeal)) {
    state.PauseTiming();
    for (size_t count = 0; count < kFilesPerSeal; ++count) landing.add();
    must(landing.volume->writer().sync());
    state.ResumeTiming();
    must(landing.volume->committer().seal());
  }
}
BENCHMARK(sealing)->Iterations(5 * kFilesPerSeal)->UseRealTime();

}  // namespace
}  // namespace packfs::bench
