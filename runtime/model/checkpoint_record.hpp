// The checkpoint: the identity of an index and its position in the chain.
#pragma once

#include "runtime/model/block.hpp"
#include "runtime/model/publish_policy.hpp"

namespace windlass::model {

struct checkpoint_record {
  digest chain_id{};
  std::string environment;
  std::uint32_t generation = 1;
  std::string policy;
  stream_format format = stream_format::json;
  model::number_format number_format = number_format::typed;
  /// The `stored_index::redis_history_id` of the Redis server that executed the last commit.
  std::string redis_history_id;
  /// A random id that changes with each generation. It distinguishes this index from one that was started after Redis
  /// lost it.
  std::string index_id;
  /// The number of times that this generation was indexed again after Redis had lost it.
  std::uint32_t rebuild_count = 0;
  /// The time at which the last `redis-restart` fork of this rebuild was planned, and the last block that it kept.
  std::int64_t rollback_unix_ms = 0;
  std::uint32_t rollback_block = 0;

  /// The first block that windlass indexed in this generation; 0 when there is none yet.
  std::uint32_t first_block = 0;
  bool starts_with_snapshot = false;
  /// parser2 published the blocks before `first_block`.
  bool is_adopted = false;
  /// The highest block that earlier generations published.
  std::uint32_t abandoned_block = 0;

  /// The last completely published block.
  std::optional<block_position> block;
  /// The block of a partially published state snapshot, and the position within it.
  std::optional<block_position> partial_block;
  snapshot_chunk snapshot_progress;
  std::uint32_t irreversible = 0;

  /// A sequence number that lets each commit identify its predecessor.
  std::uint64_t commit_count = 0;
  std::uint64_t event_count = 0;  ///< Includes all generations, because msgpack entry ids are derived from it.
  /// A lower bound on `event_count` at the end of the last irreversible block, or of the last chunk of an irreversible
  /// state snapshot. The later events are the reversible tail. 0 if no event is known to be final.
  std::uint64_t final_event_count = 0;
  std::uint64_t event_count_before_generation = 0;
  /// A lower bound on the stream's `entries-added`. A stream that reports less has been deleted since.
  std::uint64_t stream_entry_count = 0;
  /// The last writer's `stop.after`, or 0 if it had none.
  std::uint32_t stop_block = 0;

  // The remaining fields are used only for status reports.
  std::uint32_t range_first_block = 0;  ///< The first block of the last commit.
  std::uint32_t node_head = 0;
  std::optional<std::uint32_t> block_slot;
  std::int64_t committed_unix_ms = 0;

  std::uint32_t get_block_num() const { return block ? block->num : 0; }
};

}  // namespace windlass::model
