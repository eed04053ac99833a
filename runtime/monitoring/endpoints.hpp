// /health, /metrics, /status and the status page. Each port serves them all.
#pragma once

#include <set>

#include "runtime/model/status.hpp"
#include "runtime/monitoring/metrics.hpp"
#include "runtime/net/http.hpp"
#include "runtime/net/server.hpp"

namespace windlass::monitoring {

class endpoints {
 public:
  struct options {
    std::string host;
    std::set<std::uint16_t> ports;
    double lag_threshold_seconds = 0;
  };
  /// Throws if the indexer does not reply.
  using report_provider = std::function<model::index_report(bool include_actors)>;

  endpoints(const options& settings, const metrics& index_metrics, report_provider get_report);

 private:
  net::http_response handle_request(const net::http_request& request) const;

  double lag_threshold_seconds_;
  const metrics& metrics_;
  report_provider get_report_;
  std::list<net::server> servers_;
};

}  // namespace windlass::monitoring
