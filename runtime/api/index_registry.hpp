// The indexes that clients are reading, each with one page cache. It also monitors Redis, and finds the chain there.
#pragma once

#include <map>

#include "runtime/client/page_cache.hpp"

namespace windlass::api {

/// Each index can cache `limits::api_cached_bytes`.
inline constexpr std::size_t max_open_jobs = 8;

struct open_index {
  open_index(const model::redis_options& redis_options, const redis::key_set& index_keys)
      : keys{index_keys}, cache{redis_options, index_keys, limits::api_cached_bytes} {}

  redis::key_set keys;
  client::page_cache cache;
};
/// An index is closed when its last client releases it.
using index_ptr = std::shared_ptr<open_index>;

/// Thread-safe.
class index_registry {
 public:
  /// Without `chain_id`, it uses the first chain that appears in Redis.
  index_registry(model::redis_options redis_options, std::optional<digest> chain_id);
  index_registry(const index_registry&) = delete;
  index_registry& operator=(const index_registry&) = delete;

  /// Returns the live index if `job` is empty. Returns null while the chain is unknown, or a Redis outage prevents
  /// checking the job. Throws for an unknown job, and above `max_open_jobs`.
  index_ptr try_open_index(const std::string& job, const cancellation_ptr& cancellation);
  std::vector<index_ptr> list_open_indexes() const;
  bool is_redis_reachable() const;
  const model::redis_options& get_redis_options() const { return redis_options_; }

 private:
  std::optional<digest> get_chain_id() const;
  index_ptr find_open_index(const std::string& job) const;
  void run_monitor(const std::stop_token& stop_token);
  void discover_chain(redis::connection& redis);

  model::redis_options redis_options_;
  cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::atomic<steady::time_point> reachable_until_{};
  steady::time_point next_discovery_time_;

  mutable std::mutex mutex_;
  std::optional<digest> chain_id_;
  std::optional<operation_error> discovery_error_;  ///< Set while waiting would not help.
  std::map<std::string, std::weak_ptr<open_index>> indexes_;

  std::jthread monitor_;  ///< Declared last, so that it is joined before the other members are destroyed.
};

}  // namespace windlass::api
