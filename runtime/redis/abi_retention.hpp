// Bounds the Redis memory that ABIs use. A commit prunes the versions that its irreversible blocks have superseded, and
// frees the ABI bytes that are no longer referenced.
#pragma once

#include "runtime/model/commit.hpp"
#include "runtime/redis/abi_store.hpp"

namespace windlass::redis {

/// Adds the retention scripts around `store_commands`, which store the versions of `commit` and their bytes.
command_list add_retention_commands(const key_set& keys, const model::commit& commit, command_list store_commands);

/// Releases the budget that `account` has used. Call it after `abi-prune` has removed the superseded versions of that
/// account.
void reset_abi_usage(connection& redis, const key_set& keys, name account);

}  // namespace windlass::redis
