// Inspects, resets and deletes subscriptions, for the administrative commands.
#pragma once

#include "runtime/client/group_position.hpp"

namespace windlass::client {

/// Includes groups that are not registered.
std::vector<redis::group_info> read_subscription_groups(redis::connection& redis, const redis::key_set& keys);
std::optional<redis::group_info> find_subscription_group(redis::connection& redis, const subscription& subscription);

/// Returns the lock token of the active consumer, if there is one.
std::optional<std::string> read_lock_holder(redis::connection& redis, const subscription& subscription);
/// Checks the client that holds the lock or, if the lock is free, the client that registered last.
bool has_windlass_consumer(redis::connection& redis, const subscription& subscription);

/// Moves the group to `start` unless `dry_run` is set, and returns that position. Throws `refused` if the stream has
/// not yet reached the block of `start`.
stream_position reset_group_position(redis::connection& redis, const subscription& subscription,
                                     const start_point& start, bool dry_run);

/// Deletes the group, its registration and its keys. If the lock is held, deletes nothing and returns the holder.
[[nodiscard]] std::optional<std::string> try_delete_subscription(redis::connection& redis,
                                                                 const subscription& subscription,
                                                                 bool with_dead_letters);

}  // namespace windlass::client
