#include "runtime/redis/leader_filter.hpp"

namespace windlass::redis {
namespace {

constexpr std::string_view irreversible_suffix = " irreversibleOnly=true";

// KEYS: lease, fence, status, checkpoint. A leader of storage format 1 has its filter only in the checkpoint.
constexpr std::string_view read_leader_script = R"(
return {redis.call('GET', KEYS[1]), redis.call('PTTL', KEYS[1]), redis.call('EXISTS', KEYS[2]),
        redis.call('HGET', KEYS[3], 'filter'), redis.call('HGET', KEYS[4], 'policy')})";

struct leader_record {
  std::string holder;
  std::int64_t ttl_ms = 0;
  bool has_fence = false;
  std::string filter;
};

leader_record read_leader(connection& redis, const lease& candidate) {
  const auto& keys = candidate.keys;
  const auto replies =
      redis.call({"EVAL", read_leader_script, "4", keys.lease, keys.fence, keys.status, keys.checkpoint});
  leader_record leader{.holder = replies[0].text,
                       .ttl_ms = replies[1].number,
                       .has_fence = replies[2].number == 1,
                       .filter = replies[3].text};
  if (leader.filter.empty() && !replies[4].text.empty())
    leader.filter =
        replies[4].text + std::string{candidate.filter.ends_with(irreversible_suffix) ? irreversible_suffix : ""};
  return leader;
}

}  // namespace

std::string describe_filter(const model::index_identity& identity) {
  return identity.policy.to_canonical_string() +
         std::string{identity.range.irreversible_only ? irreversible_suffix : ""};
}

void check_leader_filter(connection& redis, const lease& candidate, cancellation_event& cancellation) {
  // Longer than a standby's poll interval, so that a standby with the leader's filter acquires an expired lease first.
  constexpr milliseconds takeover_delay{250};
  constexpr milliseconds poll_interval{50};
  auto leader = read_leader(redis, candidate);
  while (!leader.holder.empty() && leader.holder != candidate.holder && !leader.filter.empty() &&
         leader.filter != candidate.filter) {
    cancellation.sleep(poll_interval);
    auto current = read_leader(redis, candidate);
    const bool was_renewed = current.holder == leader.holder && current.ttl_ms > leader.ttl_ms;
    const bool was_released = current.holder.empty() && !current.has_fence;
    if (was_renewed || was_released)
      throw operation_error{
          error_kind::filter_mismatch,
          "{} is the leader of this index and publishes {}, and this process would publish {}. Use the same settings, "
          "or a separate redis.keyPrefix; to change the filter at the next handover, run "
          "'windlass start --change-filter'",
          leader.holder, leader.filter, candidate.filter};
    if (current.holder.empty()) {
      cancellation.sleep(takeover_delay);
      current = read_leader(redis, candidate);
    }
    leader = std::move(current);
  }
}

}  // namespace windlass::redis
