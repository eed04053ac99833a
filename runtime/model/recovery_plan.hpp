// The inputs and the output of the recovery planner.
#pragma once

#include <set>

#include "runtime/model/branch.hpp"
#include "runtime/model/commit.hpp"
#include "runtime/model/options.hpp"

namespace windlass::model {

inline constexpr std::string_view reset_advice = "or run 'windlass reset' to start a new generation";

struct journal_note {
  std::string kind;
  std::string reason;
};

/// How to continue a stream that another indexer has written.
struct stream_adoption {
  checkpoint_record checkpoint;
  /// Contains no id for a block without events.
  branch published_branch;
  /// The events of `published_branch.partial_block` that are already in the stream.
  std::set<std::string> published_event_ids;
  /// The stream contains more than one block after `published_branch`.
  bool needs_fork = false;
  journal_note note;
  std::optional<operation_error> settings_error;  ///< Set if the settings do not allow the adoption.
};

/// The state of the index in Redis.
struct stored_index {
  /// Changes with every restart, failover and failback of Redis. Empty if Redis does not report enough to detect those.
  std::string redis_history_id;
  std::optional<checkpoint_record> checkpoint;
  std::deque<block_position> blocks;
  /// The block in the sync hash, if another indexer wrote it.
  std::optional<block_position> foreign_sync_block;
  std::optional<stream_adoption> adoption;
  /// Read only if this chain has no index.
  std::vector<digest> other_chains;
  /// The stream's `entries-added`, if it was read.
  std::optional<std::uint64_t> stream_entry_count;
  /// For a backfill without a checkpoint, the format of the live index, whose consumers it usually serves.
  std::optional<number_format> live_number_format;

  /// Returns the branch to resume from, or `std::nullopt` for a new index.
  std::optional<branch> get_published_branch() const;
  bool is_stream_deleted() const {
    return checkpoint && stream_entry_count.value_or(UINT64_MAX) < checkpoint->stream_entry_count;
  }
};

/// The information that is requested from a node before recovery.
struct probe_result {
  node_status status;
  /// The header of the node's first result for `make_blocks_request`. Set if `needs_first_result` is true.
  std::optional<result_header> first_result;
  /// The slot of the node's last irreversible block. Set if `needs_irreversible_slot` is true.
  std::optional<std::uint32_t> irreversible_slot;
};

/// The parts that each block must contain.
enum class required_parts : std::uint8_t {
  all,
  deltas,  ///< Used to scan for ABIs.
  any,     ///< Used to inspect a capture.
};

/// The position and state from which an epoch starts.
struct start_position {
  branch published_branch;
  catalog_history abis;
  /// The position within `published_branch.partial_block`, if that block is a state snapshot.
  std::optional<snapshot_chunk> snapshot_progress;
  /// The fork that is published before the first block, even if that block extends the branch.
  fork_cause forced_fork = fork_cause::none;
  /// Whether there is a source of ABIs other than the blocks themselves.
  bool has_abi_source = true;
  model::required_parts required_parts = model::required_parts::all;
  /// The start was not configured as a block number, so the first block may be skipped if the node has pruned its
  /// traces.
  bool may_skip_first_block = false;
};

struct recovery_plan {
  enum class step : std::uint8_t { wait, backfill, stop, retry_read, find_common_anchor, resume };

  step action = step::stop;
  std::string reason;
  std::optional<operation_error> failure;  ///< For `stop` and `retry_read`.
  std::vector<journal_note> notes;

  // The state to resume from. The planner does not set `start.abis`, which is loaded from Redis afterwards.
  start_position start;
  commit first_commit;
  std::set<std::string> published_event_ids;
  bool is_loss_possible = false;  ///< Redis may have lost writes.

  /// Whether the ids and ABIs in Redis belong to another sequence of blocks, so that the first commit deletes them.
  bool discards_stored_blocks() const { return first_commit.roll_back_from == 0U; }
  journal_note get_decision() const;
};

std::string_view get_step_name(recovery_plan::step action);

}  // namespace windlass::model
