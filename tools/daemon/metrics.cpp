#include "tools/daemon/metrics.h"

#include <arpa/inet.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <chrono>
#include <limits>
#include <thread>

#include "base/exceptions.h"
#include "base/logging.h"
#include "packer/integrity/scrub.h"
#include "packer/objects/remote/connect.h"
#include "packer/upkeep/usage.h"

namespace packfs {
namespace {

constexpr std::string_view kDefaultMetricsPort = "9842";

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// The answer to one scrape.
class Samples {
 public:
  using Labels = std::vector<ClientMetric::Label>;

  // Samples of one name must follow each other.
  ClientMetric& add(MetricType type, std::string_view name, std::string_view help, Labels labels) {
    const std::string full_name = fmt::format("packfs_{}", name);
    if (families_.empty() || families_.back().name != full_name) {
      families_.push_back({full_name, std::string(help), type});
    }
    return families_.back().metric.emplace_back(ClientMetric{.label = std::move(labels)});
  }
  void gauge(std::string_view name, std::string_view help, auto value, Labels labels = {}) {
    add(MetricType::Gauge, name, help, std::move(labels)).gauge.value = static_cast<double>(value);
  }
  void counter(std::string_view name, std::string_view help, uint64_t value, Labels labels = {}) {
    add(MetricType::Counter, name, help, std::move(labels)).counter.value =
        static_cast<double>(value);
  }

  std::vector<MetricFamily> take() { return std::move(families_); }

 private:
  std::vector<MetricFamily> families_;
};

void sample_requests(const RequestMeter& meter, Samples& samples) {
  for (const RequestMeter::Operation& operation : meter.operations()) {
    if (operation.name.empty()) continue;
    ClientMetric::Histogram& histogram =
        samples
            .add(MetricType::Histogram, "request_duration_seconds", "Requests from the kernel.",
                 {{"operation", std::string(operation.name)}})
            .histogram;
    for (size_t bucket = 0; bucket < operation.requests.size(); ++bucket) {
      histogram.sample_count += operation.requests[bucket].get();
      histogram.bucket.push_back(
          {histogram.sample_count, bucket < RequestMeter::kBucketSeconds.size()
                                       ? RequestMeter::kBucketSeconds[bucket]
                                       : std::numeric_limits<double>::infinity()});
    }
    histogram.sample_sum = static_cast<double>(operation.nanos.get()) / 1e9;
  }
}

void sample_counters(Samples& samples) {
  samples.counter("errors_total", "Errors logged.", logged_count(LogLevel::kError));
  samples.counter("warnings_total", "Warnings logged.", logged_count(LogLevel::kWarning));
  samples.counter("cache_hits_total", "Frames found decoded.", counters.cache_hits.get());
  samples.counter("cache_misses_total", "Frames waited for.", counters.cache_misses.get());
  samples.counter("repacked_bytes_total", "File data repacked.", counters.repacked_bytes.get());
  samples.counter("scrubbed_bytes_total", "Containers scrubbed.", counters.scrubbed_bytes.get());
}

void sample_backend(Samples& samples) {
  const RemoteCounts counts = remote_counts();
  samples.counter("backend_requests_total", "Requests to a remote store.", counts.requests);
  samples.counter("backend_retries_total", "Those that were repeats.", counts.retries);
  samples.counter("backend_failures_total", "Calls that gave up.", counts.failures);
  for (const auto& [direction, bytes] :
       {std::pair{"sent", counts.bytes_sent}, {"received", counts.bytes_received}}) {
    samples.counter("backend_bytes_total", "Their bytes.", bytes, {{"direction", direction}});
  }
}

void sample_backlog(Volume& volume, Samples& samples) {
  const Unsealed unsealed = volume.live().unsealed();
  samples.gauge("unsealed_bytes", "Log that is not committed yet.", unsealed.bytes);
  samples.gauge("unsealed_age_seconds", "Age of the oldest change in it.",
                unsealed.bytes > 0 ? volume.now().seconds - unsealed.since.seconds : 0);
  samples.gauge("seal_age_seconds", "The setting seal-age.", volume.settings().seal_age_seconds);
}

Status sample_uploads(Volume& volume, Samples& samples) {
  const UploadLag lag = TRY(volume.upload_lag());
  const bool behind = (lag.bytes > 0 || lag.commits > 0) && lag.since.seconds > 0;
  samples.gauge("upload_pending_bytes", "What a remote store lacks so far.", lag.bytes);
  samples.gauge("upload_pending_commits", "Commits among that.", lag.commits);
  samples.gauge("upload_pending_age_seconds", "Age of the oldest of it.",
                behind ? volume.now().seconds - lag.since.seconds : 0);
  return {};
}

Status sample_space(Volume& volume, Samples& samples) {
  const Usage usage = TRY(recorded_usage(volume));
  samples.gauge("files", "Files in the tree.", usage.totals.files);
  samples.gauge("logical_bytes", "Their size.", usage.totals.logical_bytes);
  samples.gauge("containers", "Containers in use.", usage.containers);
  for (const auto& [use, bytes] : {std::pair{"live", usage.live_bytes},
                                   {"history", usage.history_bytes},
                                   {"dead", usage.dead_bytes}}) {
    samples.gauge("container_bytes", "Their space, by use.", bytes, {{"use", use}});
  }
  samples.gauge("leaf_bytes", "Space of the leaf objects in use.", usage.leaf_bytes);
  samples.gauge("store_format", "The store's format.", volume.settings().format);
  samples.counter("commits_total", "The last commit's number.", usage.last_commit.number);
  const DiskSpace space = TRY(volume.space().available(usage.unsealed_bytes));
  samples.gauge("disk_available_bytes", "Room for new data, above the reserve.", space.free_bytes);
  samples.gauge("disk_size_bytes", "Size of the disk that holds the log.", space.total_bytes);
  return {};
}

Status sample_scrub(Volume& volume, Samples& samples) {
  const ScrubRecord record = TRY(read_scrub_record(volume));
  samples.gauge("scrub_damaged_objects", "The same as packfs_damaged_objects.",
                volume.health().damage().size());
  samples.gauge("scrub_running", "Whether a pass is under way.", record.under_way);
  samples.gauge("scrub_started_timestamp_seconds", "Start of the last pass, or the first mount.",
                record.started_seconds);
  samples.gauge("scrub_finished_timestamp_seconds", "End of the last whole pass, or 0.",
                record.finished_seconds);
  samples.gauge("scrub_interval_seconds", "The setting scrub-interval.",
                volume.settings().scrub_interval_seconds);
  return {};
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(MetricSources sources) : sources_(std::move(sources)) {}

  std::vector<MetricFamily> Collect() const override {
    return catching([&] { return Result<std::vector<MetricFamily>>(sample_all()); })
        .value_or(std::vector<MetricFamily>());
  }

 private:
  std::vector<MetricFamily> sample_all() const {
    Volume& volume = sources_.volume;
    Samples samples;
    samples.gauge("mount_info", "What is mounted.", 1,
                  {{"mountpoint", printable(sources_.mountpoint)}});
    samples.counter("worker_restarts_total", "Workers that have died or been replaced.",
                    sources_.restarts);
    sample_requests(sources_.requests, samples);
    sample_counters(samples);
    sample_backend(samples);
    adopt_scrub_findings(volume);
    size_t problems = volume.health().problems().size();
    samples.gauge("damaged_objects", "Damage that was met and is not mended.",
                  volume.health().damage().size());
    samples.gauge("healed_objects", "Damage that was mended, until its notes are deleted.",
                  volume.safeguards().healing().size() + volume.safeguards().healed().size());
    std::vector<Status> sampled{sample_space(volume, samples)};
    if (as_writable(volume) != nullptr) {
      sample_backlog(volume, samples);
      sampled.push_back(sample_uploads(volume, samples));
      sampled.push_back(sample_scrub(volume, samples));
    }
    for (const Status& status : sampled) {
      log_failure(status);
      if (!status) ++problems;
    }
    samples.gauge("problems", "Problems that 'packfs status' would show.", problems);
    return samples.take();
  }

  const MetricSources sources_;
};

struct Endpoint {
  Endpoint(const std::string& address, MetricSources sources)
      : collector(std::make_shared<Collector>(std::move(sources))), exposer(address) {
    exposer.RegisterCollectable(collector);
  }

  std::shared_ptr<Collector> collector;
  prometheus::Exposer exposer;
};

}  // namespace

Result<std::string> parse_metrics_address(std::string_view text) {
  if (text.empty()) text = kDefaultMetricsPort;
  const size_t colon = text.rfind(':');
  const std::string_view given = text.substr(0, colon == std::string_view::npos ? 0 : colon);
  const std::string host(given.empty() || given == "localhost" ? "127.0.0.1" : given);
  const uint64_t port = parse_number(text.substr(colon + 1)).value_or(0);
  in6_addr ignored{};
  const bool numeric =
      host.starts_with('[') && host.ends_with(']')
          ? inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &ignored) == 1
          : inet_pton(AF_INET, host.c_str(), &ignored) == 1;
  if (!numeric || port == 0 || port > UINT16_MAX) {
    return fail(EINVAL, "metrics: '{}' is not like 9842, 0.0.0.0:9842 or [::1]:9842",
                printable(text));
  }
  return fmt::format("{}:{}", host, port);
}

Result<std::shared_ptr<void>> serve_metrics(const std::string& address,
                                            const MetricSources& sources) {
  using namespace std::chrono_literals;
  // A daemon that was just unmounted keeps its port for up to two seconds.
  const auto deadline = std::chrono::steady_clock::now() + 4s;
  do {
    auto endpoint = catching([&]() -> Result<std::shared_ptr<void>> {
      return std::make_shared<Endpoint>(address, sources);
    });
    if (endpoint) return endpoint;
    std::this_thread::sleep_for(50ms);
  } while (std::chrono::steady_clock::now() < deadline);
  return fail(EADDRINUSE,
              "cannot serve metrics on {}: the port is taken, or the address is not ours; "
              "choose another with -o metrics=PORT",
              address);
}

}  // namespace packfs
