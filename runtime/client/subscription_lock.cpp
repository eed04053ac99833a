#include "runtime/client/subscription_lock.hpp"

#include <unistd.h>

#include "runtime/base/digest.hpp"
#include "runtime/net/host_name.hpp"
#include "runtime/redis/expiring_lock.hpp"

namespace windlass::client {
namespace {

constexpr std::string_view token_marker = ":windlass-";

std::string generate_token() {
  return fmt::format("{}:{}{}{}", net::get_host_name(), getpid(), token_marker, generate_random_token());
}

/// Subtracts 10% of `ttl` as a margin, because Redis's clock may run faster than the local clock.
steady::time_point get_validity_deadline(steady::time_point request_time, milliseconds ttl) {
  return request_time + ttl - ttl / 10;
}

}  // namespace

subscription_lock::subscription_lock(std::string lock_key, milliseconds lock_ttl)
    : key{std::move(lock_key)}, token{generate_token()}, ttl{lock_ttl} {}

bool subscription_lock::try_acquire(redis::connection& redis) const {
  return try_renew(redis) || !redis.call({"SET", key, token, "NX", "PX", std::to_string(ttl.count())}).is_nil();
}

bool subscription_lock::try_renew(redis::connection& redis) const {
  return redis::renew_lock(redis, key, token, ttl);
}

void subscription_lock::release(redis::connection& redis) const {
  redis::release_lock(redis, key, token);
}

bool is_windlass_token(std::string_view token) {
  return token.contains(token_marker);
}

lock_renewer::lock_renewer(const model::redis_options& redis_options, const subscription_lock& lock,
                           steady::time_point request_time)
    : valid_until_{get_validity_deadline(request_time, lock.ttl)},
      thread_{[this, redis_options, lock](const std::stop_token& stop_token) {
        const std::stop_callback on_stop{stop_token, [this] { cancellation_->cancel(); }};
        ignore_errors([&] { run_renewal_loop(redis_options, lock); });
      }} {}

void lock_renewer::run_renewal_loop(const model::redis_options& redis_options, const subscription_lock& lock) {
  std::optional<redis::connection> redis;
  for (bool is_lock_held = true; is_lock_held;) {
    cancellation_->sleep(lock.ttl * 3 / 10);
    const auto result = try_invoke([&] {
      if (!redis) redis.emplace(redis_options, cancellation_);
      const auto request_time = steady::now();
      is_lock_held = lock.try_renew(*redis);
      valid_until_ = is_lock_held ? get_validity_deadline(request_time, lock.ttl) : steady::time_point::min();
    });
    if (!result) redis.reset();
  }
}

}  // namespace windlass::client
