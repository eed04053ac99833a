// The lock that selects the active client of a subscription. parser2's clients use the same lock.
#pragma once

#include <atomic>
#include <thread>

#include "runtime/model/redis_options.hpp"
#include "runtime/redis/connection.hpp"

namespace windlass::client {

struct subscription_lock {
  subscription_lock(std::string lock_key, milliseconds lock_ttl);

  /// Also returns true if this client already holds the lock.
  bool try_acquire(redis::connection& redis) const;
  bool try_renew(redis::connection& redis) const;
  void release(redis::connection& redis) const;

  std::string key;
  std::string token;
  milliseconds ttl;
};

[[noreturn]] inline void throw_lock_lost() {
  throw operation_error{error_kind::lease_lost, "lost the lock, and stopped handling events"};
}

/// Whether `token` belongs to a windlass client and not to a parser2 client.
bool is_windlass_token(std::string_view token);

/// Renews a lock on a dedicated thread and connection, so that the lock does not expire during a slow handler.
class lock_renewer {
 public:
  /// `request_time` is a time before the lock was acquired.
  lock_renewer(const model::redis_options& redis_options, const subscription_lock& lock,
               steady::time_point request_time);
  lock_renewer(const lock_renewer&) = delete;
  lock_renewer& operator=(const lock_renewer&) = delete;

  /// Returns false once the lock may have expired, even if Redis is unreachable.
  bool is_lock_valid(steady::time_point now) const { return now < valid_until_.load(); }

 private:
  void run_renewal_loop(const model::redis_options& redis_options, const subscription_lock& lock);

  std::atomic<steady::time_point> valid_until_;
  cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::jthread thread_;  ///< Declared last, so that it is joined before the members that it uses are destroyed.
};

}  // namespace windlass::client
