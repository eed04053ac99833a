// Detects pending entries that are out of order, because a third-party client has acknowledged later entries.
#pragma once

#include "runtime/client/fork_list.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/client/subscription.hpp"

namespace windlass::client {

/// Whether the entry has been delivered to `group` and is not pending.
bool is_acknowledged(redis::connection& redis, const std::string& stream, const redis::group_info& group,
                     const std::string& entry_id);

/// Whether the subscription has acknowledged one of `forks` that follows the entry and rolls back `block_num`.
bool is_orphaned_by_acknowledged_fork(redis::connection& redis, const subscription& subscription,
                                      std::span<const listed_fork> forks, const std::string& entry_id,
                                      std::uint32_t block_num);

bool has_acknowledged_later_entry(redis::connection& redis, const subscription& subscription,
                                  const std::string& entry_id);

}  // namespace windlass::client
