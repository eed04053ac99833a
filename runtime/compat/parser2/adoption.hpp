// Adopts a stream from parser2, which writes events and its checkpoint separately and stores only the last block id.
#pragma once

#include "runtime/model/recovery_plan.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::parser2 {

/// Like `redis::read_index`. If parser2 was the last writer, `adoption` describes its position as a checkpoint.
model::stored_index read_index(redis::connection& redis, const redis::key_set& keys,
                               const model::index_identity& identity);

/// Returns false if the sync hash is still being written. Waits only if it was written in the last two seconds.
bool wait_until_idle(redis::connection& redis, const redis::key_set& keys, cancellation_event& cancellation);

/// The last ABI that parser2 stored for `account` before `block_num`. Later ones can be from an orphaned branch.
std::optional<std::string> read_abi(redis::connection& redis, const redis::key_set& keys, name account,
                                    std::uint32_t block_num);

}  // namespace windlass::parser2
