#pragma once

// Metrics for Prometheus (docs/monitoring.md). They are worked out when asked for, and a writer's
// never ask the backend, so they still come while it is down.

#include "fusefs/request_meter.h"
#include "packer/engine/volume.h"

namespace packfs {

// "PORT", "ADDRESS:PORT", "[ADDRESS]:PORT" or "", as ADDRESS:PORT. The default is loopback.
Result<std::string> parse_metrics_address(std::string_view text);

struct MetricSources {
  Volume& volume;
  const RequestMeter& requests;
  std::string mountpoint;
  uint64_t restarts = 0;
};

// Answers on /metrics for as long as the result is held. Waits a moment for a port that is taken.
Result<std::shared_ptr<void>> serve_metrics(const std::string& address,
                                            const MetricSources& sources);

}  // namespace packfs
