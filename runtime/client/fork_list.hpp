// Reads the fork list: the sorted set `key_set::forks`, which has the entry id of each fork event that windlass has
// published. A fork in that set is called listed. parser2 does not list its forks.
#pragma once

#include "runtime/redis/keys.hpp"

namespace windlass::client {

struct listed_fork {
  std::string entry_id;
  std::uint32_t block_num = 0;  ///< The last block that the fork does not roll back.
};

/// Parses the reply of a ZRANGE with scores.
std::vector<listed_fork> parse_listed_forks(const redis::reply& members);
/// Returns the forks in ascending order of `block_num`.
std::vector<listed_fork> read_listed_forks(redis::connection& redis, const redis::key_set& keys);

/// Scans the entries from `first_id` to `last_id` for the forks that parser2 published before windlass began at
/// `first_windlass_block`.
std::vector<listed_fork> scan_parser2_forks(redis::connection& redis, const redis::key_set& keys,
                                            const std::string& first_id, std::string_view last_id,
                                            std::uint32_t first_windlass_block);

/// Whether the index lists this entry as a fork.
bool is_listed_fork(redis::connection& redis, const redis::key_set& keys, std::string_view entry_id);

}  // namespace windlass::client
