#include "runtime/monitoring/endpoints.hpp"

#include "runtime/base/log.hpp"
#include "runtime/monitoring/page.hpp"

namespace windlass::monitoring {

endpoints::endpoints(const options& settings, const metrics& index_metrics, report_provider get_report)
    : lag_threshold_seconds_{settings.lag_threshold_seconds},
      metrics_{index_metrics},
      get_report_{std::move(get_report)} {
  const auto serve_client = [this](net::stream& client, const cancellation_ptr&) {
    net::serve_http(client, [this](const net::http_request& request) {
      net::http_response response{.status = 503, .body = R"({"status":"degraded","alive":false,"ready":false})"};
      ignore_errors([&] { response = handle_request(request); });
      return response;
    });
  };
  for (const auto port : settings.ports) {
    const auto& server = servers_.emplace_back(model::host_port{settings.host, port}, serve_client);
    log::channel{"http"}.info("http_listening", "status page, /health and /metrics at http://{}/",
                              model::host_port{settings.host, server.get_port()}.str());
  }
}

net::http_response endpoints::handle_request(const net::http_request& request) const {
  const auto& path = request.path;
  if (request.method != "GET" && request.method != "HEAD")
    return {.status = 405, .content_type = "text/plain", .body = "Only GET is served.\n"};
  if (path == "/") return {.content_type = "text/html; charset=utf-8", .body = std::string{get_page_html()}};
  if (path == "/status") return {.body = to_json(get_report_(true))};
  if (path == "/metrics")
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = metrics_.serialize_metrics(get_report_(false))};
  if (path != "/health" && path != "/health/live" && path != "/health/ready")
    return {.status = 404, .content_type = "text/plain", .body = "Not found.\n"};
  const auto result = evaluate_health(get_report_(false), lag_threshold_seconds_);
  const bool is_success = path == "/health" ? result.is_ok : path == "/health/live" || result.is_ready;
  return {.status = is_success ? 200U : 503U, .body = result.json};
}

}  // namespace windlass::monitoring
