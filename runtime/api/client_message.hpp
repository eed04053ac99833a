// Parses the messages that a client sends. Invalid input throws a `client_error` with the code `invalid-message`.
#pragma once

#include <windlass/client.hpp>

namespace windlass::api {

inline constexpr std::size_t max_identifier_bytes = 128;  // Of a subscription id, a job, and a name in a filter.
inline constexpr std::size_t max_filter_data_fields = 8;
inline constexpr std::size_t max_message_depth = 8;

struct subscribe_request {
  std::string job;
  std::string cursor;
  /// Only `subscription_id`, `filters`, `start` and `finality` are set.
  client::options options;
};

/// Calls `authorize` with the token, which is empty if there is none, before it checks any other field.
subscribe_request parse_subscribe_message(std::string_view json,
                                          const std::function<void(std::string_view token)>& authorize);
/// Returns the acknowledged cursor.
std::string parse_ack_message(std::string_view json);

}  // namespace windlass::api
