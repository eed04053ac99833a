#include "runtime/redis/group_tracker.hpp"

#include <algorithm>

#include "runtime/redis/stream_info.hpp"

namespace windlass::redis {

void group_tracker::refresh_groups(connection& redis, const key_set& keys) {
  constexpr milliseconds refresh_interval{500};
  std::unique_lock lock{mutex_};
  if (steady::now() < last_refresh_time_ + refresh_interval) return;
  last_refresh_time_ = steady::now();
  lock.unlock();

  redis.send({"XINFO", "GROUPS", keys.stream});
  send_xinfo_stream(redis, keys.stream);
  std::set<std::string> current_group_names;
  for (const auto& group : parse_groups(redis.receive_unchecked())) current_group_names.insert(group.name);
  const auto entries_added = receive_entries_added(redis);

  lock.lock();
  // If `entries-added` has decreased, a missing group was lost by Redis and not deleted by a user.
  if (entries_added < entries_added_ && !std::ranges::includes(current_group_names, group_names_)) return;
  group_names_ = std::move(current_group_names);
  entries_added_ = entries_added;
}

void group_tracker::restore_groups(connection& redis, const key_set& keys) {
  std::unique_lock lock{mutex_};
  const auto group_names = group_names_;
  lock.unlock();
  for (const auto& group_name : group_names) {
    redis.send({"XGROUP", "CREATE", keys.stream, group_name, "0", "MKSTREAM"});
    if (const auto result = redis.receive_unchecked(); result.is_error() && !result.text.starts_with("BUSYGROUP"))
      throw parse_error_reply(result.text);
  }
}

}  // namespace windlass::redis
