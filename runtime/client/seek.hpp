// Finds the position of a block in the stream. Block numbers in the stream decrease at each fork.
#pragma once

#include <windlass/client.hpp>

#include "runtime/client/stream_state.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::client {

/// With 21 producers, a block is irreversible after about 330 more blocks, so no fork that parser2 published is deeper.
inline constexpr std::uint64_t parser2_fork_depth = 400;

struct stream_position {
  std::string after_id;  ///< Reading begins with the entry that follows this id.
  /// If not 0, the stream has not reached this block yet, and the reader must skip all lower blocks.
  std::uint32_t skip_below_block = 0;
};

/// The position of a block follows the last entry after which the head is below that block, which excludes the orphaned
/// branches up to it. Throws a `refused` error if the stream no longer contains the whole block.
/// `oldest` is the start of the contiguous part of the stream. Earlier entries remain only because a group has left
/// them pending.
stream_position find_position(redis::connection& redis, const redis::key_set& keys, start_point start);

/// Returns the entry that the position of `block_num` follows, or 0 if that entry has been trimmed or never existed.
entry_number find_last_entry_before_block(redis::connection& redis, const redis::key_set& keys,
                                          std::uint32_t block_num);

/// Returns the block of the first event after the entry `after_id`, or for a fork the first block that it replaces. If
/// there is no such event, returns the block after the last indexed one, or nullopt if no block has been indexed.
std::optional<std::uint32_t> find_next_block(redis::connection& redis, const redis::key_set& keys,
                                             std::string_view after_id);

/// Returns text for messages, such as `at block 120`.
std::string describe_position(redis::connection& redis, const redis::key_set& keys, const stream_position& position);

/// Parses `head` or `irreversible`. Otherwise throws a `refused` error that names `flag`.
finality parse_finality(std::string_view text, std::string_view flag);

/// Parses a block number, `oldest` or 0, or `latest`, `end` or `$`. Otherwise throws a `refused` error that names
/// `flag`.
start_point parse_start_point(std::string_view text, std::string_view flag);

}  // namespace windlass::client
