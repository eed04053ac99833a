#include "runtime/client/subscription_admin.hpp"

#include "runtime/client/registration.hpp"
#include "runtime/client/subscription_lock.hpp"

namespace windlass::client {
namespace {

/// This is a script because Redis rejects transactions at `maxmemory`, which is when an abandoned group must be
/// deleted.
/// ARGV: the subscription id. KEYS: the lock, the stream, the registrations, the holds, then the keys to delete.
/// Returns the lock's holder, if any.
constexpr std::string_view delete_script = R"(
local holder = redis.call('GET', KEYS[1])
if holder then return holder end
if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('XGROUP', 'DESTROY', KEYS[2], ARGV[1]) end
redis.call('HDEL', KEYS[3], ARGV[1])
redis.call('HDEL', KEYS[4], ARGV[1])
redis.call('UNLINK', unpack(KEYS, 5))
return false)";

}  // namespace

std::vector<redis::group_info> read_subscription_groups(redis::connection& redis, const redis::key_set& keys) {
  return redis::read_groups(redis, keys.stream);
}

std::optional<redis::group_info> find_subscription_group(redis::connection& redis, const subscription& subscription) {
  return redis::find_group(redis, subscription.index_keys.stream, subscription.id);
}

std::optional<std::string> read_lock_holder(redis::connection& redis, const subscription& subscription) {
  const auto holder = redis.call({"GET", subscription.lock_key});
  return holder.is_nil() ? std::nullopt : std::optional{holder.text};
}

bool has_windlass_consumer(redis::connection& redis, const subscription& subscription) {
  if (const auto holder = read_lock_holder(redis, subscription)) return is_windlass_token(*holder);
  return read_registrations(redis, subscription.index_keys)[subscription.id].is_windlass_client;
}

stream_position reset_group_position(redis::connection& redis, const subscription& subscription,
                                     const start_point& start, bool dry_run) {
  for (;;) {
    const auto stream = read_stream_state(redis, subscription.index_keys.stream);
    auto position = find_position(redis, subscription.index_keys, start);
    if (position.skip_below_block != 0)
      throw operation_error{error_kind::refused,
                            "the stream has no event of block {} or later; --to-block latest moves to its end",
                            position.skip_below_block};
    if (dry_run || try_set_group_position(redis, subscription, position, stream)) return position;
  }
}

std::optional<std::string> try_delete_subscription(redis::connection& redis, const subscription& subscription,
                                                   bool with_dead_letters) {
  std::vector keys{
      subscription.lock_key,         subscription.index_keys.stream, subscription.index_keys.get_subscriptions_key(),
      subscription.index_keys.holds, subscription.failures_key,      subscription.bookmark_key,
      subscription.replays_key};
  if (with_dead_letters) keys.push_back(subscription.dead_letters_key);
  std::vector<std::string> command{"EVAL", std::string{delete_script}, std::to_string(keys.size())};
  command.append_range(keys);
  command.push_back(subscription.id);
  const auto holder = redis.call(command);
  return holder.is_nil() ? std::nullopt : std::optional{holder.text};
}

}  // namespace windlass::client
