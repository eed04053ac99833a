#include "runtime/redis/lease.hpp"

#include <unistd.h>

#include "runtime/base/text.hpp"
#include "runtime/net/host_name.hpp"
#include "runtime/redis/expiring_lock.hpp"

namespace windlass::redis {
namespace {

// All these scripts take the same arguments.
// KEYS: lease, fence, status. ARGV: holder, TTL, fence token, and the filter or the successor.
constexpr std::string_view acquire_script = R"(
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return holder end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
redis.call('SET', KEYS[2], ARGV[3])
if ARGV[4] ~= '' then redis.call('HSET', KEYS[3], 'filter', ARGV[4]) end
return holder and 1 or 0)";

constexpr std::string_view reacquire_script = R"(
if redis.call('GET', KEYS[2]) ~= ARGV[3] then return 0 end
return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2], 'NX') and 1 or 0)";

// The fence is compared too, so that a handover cannot end a later epoch of the same process.
constexpr std::string_view hand_over_script = R"(
if redis.call('GET', KEYS[1]) ~= ARGV[1] or redis.call('GET', KEYS[2]) ~= ARGV[3] then return 0 end
redis.call('SET', KEYS[1], ARGV[4], 'PX', math.min(ARGV[2], 1000))
redis.call('DEL', KEYS[2])
return 1)";

// If the lease were only deleted, the preempted leader could acquire it again first.
constexpr std::string_view preempt_script = R"(
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
redis.call('DEL', KEYS[2]))";

// Deleting the fence prevents an in-flight transaction from committing after the release.
constexpr std::string_view release_script = R"(
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1], KEYS[2]) end)";

reply run_lease_script(connection& redis, std::string_view script, const lease& target_lease,
                       std::string_view argument = {}) {
  return redis.call({"EVAL", script, "3", target_lease.keys.lease, target_lease.keys.fence, target_lease.keys.status,
                     target_lease.holder, std::to_string(target_lease.ttl.count()), target_lease.fence, argument});
}

}  // namespace

std::string make_process_identity() {
  return fmt::format("{}:{}:{:.8}", net::get_host_name(), getpid(), generate_random_token());
}

void write_standby(connection& redis, const key_set& keys, const model::standby_record& standby) {
  const auto text = fmt::format("{} {} {}", standby.progress.head, standby.progress.irreversible, standby.holder);
  redis.send({"SET", keys.standby, text, "PX", "1000"});
  // Redis rejects the command when it is out of memory, which must not prevent the process from being a standby.
  redis.receive_unchecked();
}

std::optional<model::standby_record> read_standby(connection& redis, const key_set& keys) {
  const auto text = redis.call({"GET", keys.standby}).text;
  const auto parts = split_text(text, ' ');
  if (parts.size() != 3) return std::nullopt;
  return model::standby_record{
      std::string{parts[2]},
      {parse_number<std::uint32_t>(parts[0]).value_or(0), parse_number<std::uint32_t>(parts[1]).value_or(0)}};
}

std::optional<std::string> read_lease_holder(connection& redis, const key_set& keys) {
  auto holder = redis.call({"GET", keys.lease});
  if (holder.is_nil()) return std::nullopt;
  return std::move(holder.text);
}

std::optional<std::string> lease::acquire(connection& redis) {
  fence = generate_random_token();
  const auto result = run_lease_script(redis, acquire_script, *this, filter);
  was_already_owned = result.number == 1;
  return result.type == reply::kind::text ? std::optional{result.text} : std::nullopt;
}

bool lease::renew(connection& redis) const {
  return renew_lock(redis, keys.lease, holder, ttl);
}

bool lease::reacquire(connection& redis) const {
  return run_lease_script(redis, reacquire_script, *this).number == 1;
}

bool lease::hand_over(connection& redis, const std::string& successor) const {
  return run_lease_script(redis, hand_over_script, *this, successor).number == 1;
}

void lease::release(connection& redis) const {
  run_lease_script(redis, release_script, *this);
}

void lease::preempt(connection& redis) const {
  run_lease_script(redis, preempt_script, *this);
}

}  // namespace windlass::redis
