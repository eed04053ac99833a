// The state that the simulated indexers and consumers share: the nodes, Redis, the clock and the random engine.
#pragma once

#include "runtime/decoder/decoder.hpp"
#include "tests/simulation/block_tree.hpp"
#include "tests/simulation/simulated_redis.hpp"

namespace windlass::test {

/// An EXEC that has been sent. It can execute after its sender has stopped waiting for it.
struct pending_exec {
  std::shared_ptr<const model::commit> commit;
  std::string fence;
  std::optional<bool> has_executed;  ///< Empty until Redis receives the EXEC. False if Redis discards it.
  bool is_replied = false;
  bool is_abandoned = false;  ///< The sender no longer waits for the reply.
};

template <class... Args>
[[noreturn]] void fail_simulation(fmt::format_string<Args...> format, Args&&... args) {
  throw operation_error{error_kind::internal, format, std::forward<Args>(args)...};
}

struct subscription_record {
  bool was_unprotected = false;  ///< Redis has had trimmed entries while it did not have the subscription's group.
};

struct environment {
  /// Returns true with a probability of 1 / `count`.
  bool draw_one_in(std::size_t count) { return get_random_below(random, count) == 0; }
  void record_coverage(std::string_view scenario) { ++coverage[scenario]; }
  std::string make_token() { return std::to_string(++token_count); }
  std::int64_t get_unix_ms() const { return 10 * step_count; }
  steady::time_point get_time() const { return steady::time_point{milliseconds{get_unix_ms()}}; }
  /// Must be called after each trim and each restore.
  void record_missing_groups() {
    for (auto& [group_name, record] : subscriptions)
      record.was_unprotected |= redis.stream.removed_count > 0 && !redis.stream.groups.contains(group_name);
  }

  random_engine random;
  injected_bug bug = injected_bug::none;
  coverage_counts& coverage;
  const decoder::batch_decoder& decoder;
  abi::abi_cache& abi_cache;
  bool are_faults_enabled = true;
  std::int64_t step_count = 0;
  std::uint64_t token_count = 0;

  model::index_identity identity;
  model::backpressure_options backpressure;
  std::array<replay::chain_model, 2> nodes;  ///< The second node lags, and can be on an orphaned branch.
  bool has_fetched_empty_abi = false;        ///< A fetch returned no ABI for an account that has one in other blocks.
  simulated_redis redis;
  std::int64_t lease_renewal_step = 0;
  std::uint64_t redis_restart_count = 0;
  std::vector<std::shared_ptr<pending_exec>> pending_execs;

  block_tree blocks;
  std::map<std::string, subscription_record> subscriptions;  ///< The durable consumers that have created a group.
  bool has_had_hold = false;
  /// On average, other clients run between two commands of a consumer once in this many commands.
  std::size_t commands_per_race = 1;
};

}  // namespace windlass::test
