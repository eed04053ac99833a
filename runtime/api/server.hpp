// The server of `windlass serve`: the WebSocket API, /health and /metrics on one port.
#pragma once

#include "runtime/api/server_context.hpp"
#include "runtime/net/server.hpp"

namespace windlass::api {

class server {
 public:
  /// Starts listening, even if Redis is unreachable.
  explicit server(server_options options);
  server(const server&) = delete;
  server& operator=(const server&) = delete;
  /// Sends `shutting-down` to the clients, and releases the locks of their subscriptions.
  ~server();

 private:
  void serve_connection(net::stream& transport, const cancellation_ptr& cancellation);
  /// Returns nullopt if the request is a WebSocket handshake that may proceed.
  std::optional<net::http_response> route_request(const net::http_request& request, const std::string& peer_address);
  void report_rejection(const std::string& peer_address, std::string_view code, std::string_view cause);
  std::string format_metrics();

  server_context context_;
  net::tls_context tls_;  ///< Null without TLS.
  net::server listener_;  ///< Declared last, because its threads use the other members.
};

}  // namespace windlass::api
