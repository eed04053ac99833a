#include "runtime/api/server.hpp"

#include <sys/resource.h>

#include "runtime/api/session.hpp"
#include "runtime/base/text.hpp"

namespace windlass::api {
namespace {

constexpr std::string_view events_path = "/v1/events";

/// Connections that have not subscribed use two file descriptors each, and may use half of the process's limit.
net::server_options make_listener_options() {
  constexpr rlim_t max_handshake_count = 1024;
  rlimit descriptor_limit{};
  getrlimit(RLIMIT_NOFILE, &descriptor_limit);
  return {.max_evictable_connections = std::min(max_handshake_count, descriptor_limit.rlim_cur / 4),
          .read_buffer_bytes = 4 * limits::kib};
}

net::http_response make_text_response(unsigned status, std::string_view text, net::http_headers headers = {}) {
  return {
      .status = status, .content_type = "text/plain", .body = std::string{text} + '\n', .headers = std::move(headers)};
}

}  // namespace

server::server(server_options options)
    : context_{std::move(options)},
      tls_{context_.options.api.uses_tls()
               ? net::load_tls_context(context_.options.api.tls_cert_path, context_.options.api.tls_key_path)
               : nullptr},
      listener_{context_.options.api.listen, std::bind_front(&server::serve_connection, this),
                make_listener_options()} {
  const auto address = model::host_port{context_.options.api.listen.host, listener_.get_port()}.str();
  api_log.info("http_listening", "{}, /health and /metrics at {}://{}/", events_path, tls_ ? "https" : "http", address);
}

/// Each step is for the connections that are still blocked after the previous one.
server::~server() {
  constexpr milliseconds step_timeout{1000};
  listener_.stop_accepting();
  context_.is_shutting_down = true;
  listener_.wake_all();
  listener_.wait_for_handlers(step_timeout);
  listener_.disconnect_all();
  listener_.wait_for_handlers(step_timeout);
  context_.closing_cancellation->cancel();
}

void server::serve_connection(net::stream& transport, const cancellation_ptr& cancellation) {
  const auto& options = context_.options.api;
  const auto& peer_address = transport.get_peer_address();
  metrics::connection_gauge gauge{context_.metrics};
  transport.set_timeout(options.timeout);
  transport.set_deadline(steady::now() + options.get_handshake_timeout());
  std::optional<session> websocket_session;
  const auto result = try_invoke([&] {
    if (tls_) transport.accept_tls(tls_);
    const auto request = net::read_http_request(transport);
    if (auto response = request ? route_request(*request, peer_address) : request.error()) {
      net::write_http_response(transport, std::move(*response), request ? request->method : "");
      return ignore_errors([&] { transport.close_gracefully(); });
    }
    const auto set_evictable = [this, cancellation](bool value) { listener_.set_evictable(cancellation, value); };
    websocket_session.emplace(context_, session::connection{transport, cancellation, gauge, set_evictable}, *request);
  });
  if (!result)
    report_rejection(peer_address, transport.has_timed_out() ? error_code::timeout : "handshake-failed",
                     result.error().message);
  if (websocket_session) websocket_session->run();
}

std::optional<net::http_response> server::route_request(const net::http_request& request,
                                                        const std::string& peer_address) {
  if (!context_.access.accepts_origin(request)) {
    report_rejection(peer_address, "forbidden-origin",
                     fmt::format("api.allowedOrigins does not list '{}'", request.get_header("origin").substr(0, 100)));
    return make_text_response(403, "This origin is not in api.allowedOrigins.");
  }
  if (request.method != "GET" && request.method != "HEAD")
    return make_text_response(405, "Only GET is served.", {{"allow", "GET, HEAD"}});
  if (request.path == events_path) {
    if (to_lowercase(request.get_header("upgrade")).contains("websocket")) return std::nullopt;
    return make_text_response(426, "This is a WebSocket endpoint. A proxy must forward the Upgrade header.",
                              {{"upgrade", "websocket"}});
  }
  if (request.path == "/health") {
    if (context_.indexes.is_redis_reachable()) return net::http_response{.body = R"({"status":"ok"})"};
    return net::http_response{.status = 503, .body = R"({"status":"degraded"})"};
  }
  if (request.path != "/metrics") return make_text_response(404, "Only /v1/events, /health and /metrics are served.");
  if (!context_.access.accepts_credentials(request))
    return make_text_response(401, "The token is missing or not valid.", {{"www-authenticate", "Bearer"}});
  return net::http_response{.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = format_metrics()};
}

void server::report_rejection(const std::string& peer_address, std::string_view code, std::string_view cause) {
  context_.metrics.on_connection_rejected(code);
  api_log.debug({"api_client_rejected", code}, "{} disconnected: {}", peer_address, escape_unprintable(cause));
}

std::string server::format_metrics() {
  metrics::sampled_values values{.is_redis_reachable = context_.indexes.is_redis_reachable()};
  for (const auto& index : context_.indexes.list_open_indexes()) {
    values.cached_bytes += index->cache.get_cached_bytes();
    values.direct_reader_count += index->cache.direct_reader_count;
  }
  return context_.metrics.format_text(values);
}

}  // namespace windlass::api
