// A consumer's position on the chain, and its text form. Applications store that text, so every later release must be
// able to parse it.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "runtime/base/digest.hpp"
#include "runtime/client/stream_state.hpp"

namespace windlass::client {

/// Identifies the index that published a cursor's events.
struct index_scope {
  std::uint64_t chain_tag = 0;  ///< The first bytes of the chain id.
  std::uint32_t environment_hash = 0;
  std::uint32_t policy_hash = 0;
  std::uint32_t generation = 0;  ///< 0 if the index did not exist yet. Only `chain_tag` is then known.
};

/// The last stream entry that the consumer reached. It is used only if that entry still belongs to the same block, so a
/// cursor does not depend on it.
struct entry_hint {
  entry_number id = 0;
  std::uint64_t block_tag = 0;
  bool is_complete = false;  ///< The consumer has passed the entry's last event.
};

struct chain_cursor {
  enum class boundary : std::uint8_t { after_block, after_event, before_event };

  /// The first block with an event that the consumer has not passed.
  std::uint32_t get_resume_block() const {
    if (irreversible_block > block_num) return irreversible_block + 1;
    return offset == boundary::after_block ? block_num + 1 : block_num;
  }

  /// The lowest block to which the consumer can be rolled back.
  std::uint32_t get_floor_block() const { return std::max(irreversible_block, std::max(start_block, 1U) - 1); }

  index_scope scope;
  /// The consumer has no event of an earlier block. 0 stands for the first block of the index.
  std::uint32_t start_block = 0;
  /// The consumer's events up to this block are final. If it exceeds `block_num`, the blocks between have no events.
  std::uint32_t irreversible_block = 0;
  /// The block of the newest event that the consumer passed and that no fork has rolled back. With `is_fork`, that
  /// block is unknown, and this is the last block that the fork kept.
  std::uint32_t block_num = 0;
  boundary offset = boundary::after_block;
  /// With `is_fork`, the id of the first replacement block. Unset if the consumer has no event that a fork can roll
  /// back.
  std::optional<digest> block_id;
  bool is_fork = false;
  /// The event id without the chain id. Unlike an index, it is known even if the start of the block has been trimmed.
  std::string event_key;
  entry_hint hint;
};

/// Returns a cursor before the first event of `block_num`, on any branch.
chain_cursor make_start_cursor(const index_scope& scope, std::uint32_t block_num);

std::string format_cursor(const chain_cursor& position);
/// Throws a `cursor_invalid` error.
chain_cursor parse_cursor(std::string_view text);

/// Returns a sentence for error messages, which names the block from which to recover.
std::string describe_finality(const chain_cursor& position);

/// Whether a consumer at `lhs` has passed fewer events than one at `rhs`, provided that both are on one branch.
bool is_behind(const chain_cursor& lhs, const chain_cursor& rhs);

std::uint32_t compute_checksum(std::string_view bytes);
/// A block id begins with the block's number, in big-endian byte order. The tag is the part after it.
std::uint32_t get_block_num(const digest& block_id);
std::uint64_t get_block_tag(const digest& block_id);

}  // namespace windlass::client
