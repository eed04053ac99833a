// The state that all connections share.
#pragma once

#include "runtime/api/access_policy.hpp"
#include "runtime/api/index_registry.hpp"
#include "runtime/api/metrics.hpp"

namespace windlass::api {

struct server_options {
  model::api_options api;
  model::redis_options redis;
  std::optional<digest> chain_id;  ///< By default, the only chain in Redis.
  milliseconds lock_ttl{};         ///< Of a durable subscription.
};

struct server_context {
  explicit server_context(server_options initial_options)
      : options{std::move(initial_options)}, access{options.api}, indexes{options.redis, options.chain_id} {}

  const server_options options;
  const access_policy access;
  index_registry indexes;
  api::metrics metrics;
  std::atomic<std::size_t> subscriber_count = 0;
  std::atomic<bool> is_shutting_down = false;
  /// Replaces a connection's own cancellation while it closes, so that an interrupted client still gets its error.
  const cancellation_ptr closing_cancellation = std::make_shared<cancellation_event>();
};

}  // namespace windlass::api
