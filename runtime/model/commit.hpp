// The content of one Redis transaction.
#pragma once

#include <span>

#include "runtime/model/batch.hpp"
#include "runtime/model/checkpoint_record.hpp"

namespace windlass::model {

/// The batches and bytes that were committed since the epoch began. They are totals, so a delayed message is harmless.
struct credit {
  std::uint64_t batch_count = 0;
  std::uint64_t bytes = 0;
};

/// Consecutive entries of one batch.
struct entry_run {
  std::shared_ptr<const encoded_events> owner;
  std::span<const entry_extent> entries;
  std::string_view payloads;                 ///< Begins with the payloads of `entries`.
  std::optional<std::uint32_t> forked_from;  ///< Set if the first entry is a fork event.
};

/// Redis applies a commit atomically.
struct commit {
  /// The stored ids and ABIs of this block and all later blocks are deleted first.
  std::optional<std::uint32_t> roll_back_from;
  std::vector<entry_run> runs;
  std::vector<block_position> reversible_blocks;
  std::vector<abi_version> abi_versions;
  fetched_abis fetched;
  checkpoint_record checkpoint;

  std::uint64_t event_count = 0;
  std::uint64_t bytes = 0;
  std::uint64_t block_count = 0;
  event_counts counts;
  credit released_credit;
  steady::time_point read_time;  ///< The time at which the first block was read.
};

}  // namespace windlass::model
