// Tracks the stream's consumer groups, to recreate them after Redis has lost them. Otherwise a consumer that was
// stopped during the loss would restart as a new subscription, at the end of the stream.
#pragma once

#include <mutex>
#include <set>

#include "runtime/redis/keys.hpp"

namespace windlass::redis {

/// Thread-safe.
class group_tracker {
 public:
  /// Reads the group names. Does nothing if the last refresh was less than 500 ms ago.
  void refresh_groups(connection& redis, const key_set& keys);
  /// Creates the missing groups at the oldest entry.
  void restore_groups(connection& redis, const key_set& keys);

 private:
  std::mutex mutex_;
  std::set<std::string> group_names_;
  std::uint64_t entries_added_ = 0;
  steady::time_point last_refresh_time_;
};

}  // namespace windlass::redis
