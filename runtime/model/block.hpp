// A decoder's input.
#pragma once

#include <optional>

#include "runtime/base/buffer.hpp"
#include "runtime/base/name.hpp"
#include "runtime/model/node_status.hpp"

namespace windlass::model {

/// The reason why consumers must roll back a block number and all later ones before they process the new block.
enum class fork_cause : std::uint8_t { none, chain, redis_restart, reset };

/// A chunk of a state snapshot. It contains rows of one table, preceded by the traces if it is the first chunk.
struct snapshot_chunk {
  /// The size of all deltas of the block. Together with the block id, it identifies the node's log entry.
  std::uint64_t deltas_bytes = 0;
  std::uint64_t progress = 0;               ///< 0 before the traces, then 1 plus the number of processed rows.
  std::uint64_t preceding_event_count = 0;  ///< The events in the earlier chunks of the block.
  std::uint32_t first_row_index = 0;        ///< The index of the chunk's first row in its table.
  bool is_last = false;

  std::uint64_t get_row_count() const { return progress > 0 ? progress - 1 : 0; }
};

struct block_metadata {
  block_position position;
  std::optional<digest> previous_id;
  std::optional<std::uint32_t> slot;  ///< From the header, or else from the deltas. Unset for a state snapshot.
  name producer{};                    ///< From the header. Empty when it is unknown.
  std::uint32_t node_head = 0;
  std::uint32_t node_irreversible = 0;
  fork_cause fork = fork_cause::none;  ///< Set only on the first block of a batch.
  std::optional<snapshot_chunk> chunk;

  bool is_complete() const { return !chunk || chunk->is_last; }
};

struct block {
  block_metadata metadata;
  buffer traces;
  buffer deltas;
};

}  // namespace windlass::model
