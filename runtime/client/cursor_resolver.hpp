// Converts a cursor to a position in the stream, which may have been trimmed, restored or rebuilt since the cursor was
// issued. docs/architecture.md explains the rules.
#pragma once

#include "runtime/client/index_view.hpp"

namespace windlass::client {

struct cursor_location {
  /// Reading continues after this entry, and a subscription need not retain it.
  entry_number after_id = 0;
  /// Set if the index has not reached the cursor. The cursor must then be resolved again after the index has advanced,
  /// at the latest once this block is irreversible.
  std::optional<std::uint32_t> awaited_block;
  /// If the cursor's block was orphaned, the JSON of the fork event that the consumer must receive first.
  std::string fork_json;
  /// Equivalent to the original cursor, or the position after `fork_json`.
  chain_cursor cursor;
  bool is_seeking = false;  ///< See `cursor_tracker`.
  snapshot_ptr snapshot;
};

/// Throws `cursor_expired` if events after the cursor are not in the stream, and `cursor_mismatch` if the cursor does
/// not belong to this index. The caller must check that no entry after `after_id` is trimmed before it has been read.
cursor_location resolve_cursor(index_view& index, const chain_cursor& position, finality mode);

}  // namespace windlass::client
