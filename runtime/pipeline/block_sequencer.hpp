// Converts a node's results into batches without gaps or duplicates, and marks each fork. It uses no socket and no
// clock.
#pragma once

#include "runtime/decoder/filter.hpp"
#include "runtime/model/options.hpp"
#include "runtime/model/recovery_plan.hpp"
#include "runtime/pipeline/batcher.hpp"
#include "runtime/pipeline/block_linkage.hpp"
#include "runtime/ship/message_reader.hpp"
#include "runtime/ship/wire.hpp"

namespace windlass::pipeline {

/// Returns the request that resumes after `published_branch`. The caller sets the credit.
ship::blocks_request make_blocks_request(const model::branch& published_branch, const model::range_options& range,
                                         const model::node_status& node);

class block_sequencer {
 public:
  block_sequencer(model::start_position start, const model::node_status& node, const model::range_options& range,
                  const decoder::filter& filter, abi::abi_cache& cache, batcher::sink batch_sink);

  ship::blocks_request make_request() const;

  /// Processes one blocks result, starting after its variant index, and returns the number of bytes retained. `flush`
  /// can still be called after an exception.
  std::size_t process_result(const model::result_header& header, ship::message_reader& parts);
  void flush() { batcher_.flush(); }

  /// Returns the number of the block that the node should send next.
  std::uint32_t get_expected_block_num() const {
    return unconfirmed_blocks_.empty() ? published_branch_.get_next_block_num()
                                       : unconfirmed_blocks_.back().metadata.position.num + 1;
  }
  bool is_finished() const { return range_.stop_after && published_branch_.get_next_block_num() > *range_.stop_after; }
  const model::abi_catalog& get_abis() const { return batcher_.get_abis(); }

 private:
  void process_snapshot(model::block block, std::uint64_t deltas_bytes, ship::message_reader& deltas);
  void skip_first_block(const model::block& block);
  std::uint32_t validate_irreversible(const model::result_header& header);
  void buffer_unconfirmed(model::block block);
  void accept_block(model::block block);
  bool detect_fork(model::block_metadata& metadata);
  void advance_branch(const model::block_metadata& metadata);
  [[noreturn]] void throw_no_abi_source(std::uint32_t block_num) const;
  void report_missing_part(const model::block& block, std::string_view part) const;

  model::branch published_branch_;
  std::optional<model::snapshot_chunk> snapshot_progress_;
  model::fork_cause forced_fork_;
  bool has_abi_source_;
  model::required_parts required_parts_;
  bool may_skip_first_block_;
  bool is_node_pruned_ = false;
  std::uint32_t node_irreversible_ = published_branch_.irreversible;
  model::node_status node_;
  model::range_options range_;
  const decoder::filter& filter_;
  batcher batcher_;
  std::deque<model::block> unconfirmed_blocks_;
};

}  // namespace windlass::pipeline
