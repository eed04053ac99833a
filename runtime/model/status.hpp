// The status that the indexer reports.
#pragma once

#include <vector>

#include "runtime/base/error.hpp"
#include "runtime/model/backlog.hpp"
#include "runtime/model/checkpoint_record.hpp"
#include "runtime/model/options.hpp"

namespace windlass::model {

/// One line of the supervision tree, which is a list in depth-first order.
struct actor_status {
  std::string name;
  std::string host;
  std::uint32_t depth = 0;
  std::string state;
  /// The actor did not reply in time, or one of its I/O calls is blocked.
  bool is_hung = false;
  std::uint64_t mailbox_size = 0;
  std::uint64_t restart_count = 0;
  std::uint64_t credit = 0;
  std::uint64_t in_flight_count = 0;
  double rate = 0;
  std::string rate_unit;
  std::optional<error_kind> last_error;
};

enum class phase : std::uint8_t {
  connecting,
  recovering,
  standby,
  indexing,
  paused,
  no_decoders,
  backoff,
  stopping,
  stopped
};

std::string_view get_phase_name(phase state);
/// Returns the public name of the limit that causes `state`, or an empty string if `state` is not a pause.
std::string_view get_limit_name(backpressure_state state);
/// The inverse of `get_limit_name`. Returns `running` for any other text.
backpressure_state parse_limit_name(std::string_view limit_name);

struct reader_gauges {
  std::uint32_t node_head = 0;
  std::uint32_t node_credit = 0;
  std::size_t bytes_in_flight = 0;
  std::size_t batches_in_flight = 0;
  std::uint64_t blocks_read = 0;
  /// The node has reported that it has no further block, and every received block is committed.
  bool is_caught_up = false;
};

struct abi_cache_usage {
  std::uint64_t hit_count = 0;
  std::uint64_t miss_count = 0;  ///< The number of times that an ABI had to be compiled.
  std::size_t bytes = 0;
};

/// Contains no secrets: an error appears only as its code.
struct index_report {
  std::string state;
  std::string chain_id;
  std::string environment;
  std::string leader;
  std::optional<checkpoint_record> checkpoint;
  std::uint32_t observed_head = 0;
  std::optional<error_kind> error;
  std::optional<model::backlog> backlog;
  backpressure_options thresholds;
  backpressure_state backpressure = backpressure_state::running;

  // Known only to a running indexer.
  std::string node;
  double events_per_second = 0;
  double blocks_per_second = 0;
  double paused_seconds = 0;
  double running_seconds = 0;
  std::uint64_t decoder_count = 0;
  std::uint64_t queued_batch_count = 0;
  std::uint64_t node_credit = 0;
  std::uint64_t bytes_in_flight = 0;
  abi_cache_usage abi_cache;
  std::vector<actor_status> actors;

  /// Returns the age of the last indexed block, or `running_seconds` if there is no such block.
  double get_lag_seconds() const;
  std::uint32_t get_indexed_block() const { return checkpoint ? checkpoint->get_block_num() : 0; }
};

/// The status that the leader last published, for `windlass status`.
struct leader_status {
  std::string state;
  std::uint32_t observed_head = 0;
  std::optional<error_kind> error;
  backpressure_state backpressure = backpressure_state::running;
};

/// A process that waits for the lease, and the progress of its most advanced node.
struct standby_record {
  std::string holder;
  node_progress progress;
};

}  // namespace windlass::model
