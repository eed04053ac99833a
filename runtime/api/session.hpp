// One WebSocket connection, from its handshake to its close frame.
#pragma once

#include "runtime/api/event_sender.hpp"
#include "runtime/api/protocol.hpp"
#include "runtime/api/server_context.hpp"

namespace windlass::api {

class session {
 public:
  struct connection {
    net::stream& transport;  ///< Has the deadline for `subscribe`.
    cancellation_ptr cancellation;
    metrics::connection_gauge& gauge;
    /// Only an evictable connection may be closed to make room for a new one.
    std::function<void(bool is_evictable)> set_evictable;
  };

  /// Responds to `upgrade_request`, and throws if it is not a valid handshake.
  session(server_context& context, connection client, const net::http_request& upgrade_request);
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session();

  void run();

 private:
  /// Thrown when the connection ends without an error message.
  struct connection_ended {
    std::string cause;
  };

  std::optional<client_error> exchange_messages();
  std::string read_message();
  void subscribe(std::string_view message);
  void unsubscribe();
  void stream_events(event_sender& sender);
  milliseconds on_idle(event_sender& sender);
  milliseconds wait_for_final_ack(const event_sender& sender);
  milliseconds check_liveness();
  std::optional<client_error> classify_failure(const operation_error& cause);
  void report_end(const std::optional<client_error>& error);
  void close_connection(const std::optional<client_error>& error);

  server_context& context_;
  const model::api_options& options_;
  connection client_;
  net::text_websocket socket_;
  bool has_valid_credentials_;
  bool is_counted_ = false;  ///< In `server_context::subscriber_count`.
  bool is_accepted_ = false;
  std::optional<event_sender> sender_;
  steady::time_point next_ping_time_;
  std::optional<steady::time_point> final_ack_deadline_;
  std::string end_cause_;  ///< For the log. Unlike a `client_error`, it can contain Redis's address.
};

}  // namespace windlass::api
