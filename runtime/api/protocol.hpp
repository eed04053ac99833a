// The errors of the WebSocket API, and the messages that the server sends. docs/api.md describes them.
#pragma once

#include "runtime/base/log.hpp"
#include "runtime/net/websocket.hpp"

namespace windlass::api {

inline constexpr log::channel api_log{"api"};

// The codes that exist only in the API. `get_error_code` provides the others.
namespace error_code {
inline constexpr std::string_view invalid_message = "invalid-message";
inline constexpr std::string_view unauthorized = "unauthorized";
inline constexpr std::string_view too_many_connections = "too-many-connections";
inline constexpr std::string_view shutting_down = "shutting-down";
inline constexpr std::string_view timeout = "timeout";
}  // namespace error_code

/// Ends a connection. Its text is sent to the client.
struct client_error : std::exception {
  client_error(std::string_view initial_code, std::string text,
               net::close_code status = net::close_code::policy_violation)
      : code{initial_code}, message{std::move(text)}, close_status{status} {}

  const char* what() const noexcept override { return message.c_str(); }

  std::string_view code;  ///< Has static storage.
  std::string message;
  net::close_code close_status;
};

/// Omits the message unless it is about the client's request, because others can contain Redis's address or user.
client_error to_client_error(const operation_error& cause);

std::string format_error_message(const client_error& error);
/// Returns an `events` message up to its first event.
std::string format_events_prefix(std::string_view cursor, std::uint32_t head_block, std::uint32_t irreversible_block);
inline constexpr std::string_view events_suffix = "]}";
inline constexpr std::string_view end_message = R"({"type":"end"})";

}  // namespace windlass::api
