// A connection to a simulated node. It replaces the blocking loop of `sources::websocket_source` with single steps.
#pragma once

#include "runtime/pipeline/block_sequencer.hpp"
#include "runtime/pipeline/credit_window.hpp"
#include "tests/simulation/environment.hpp"

namespace windlass::test {

class node_connection {
 public:
  node_connection(environment& shared_environment, const replay::chain_model& node)
      : environment_{shared_environment}, node_{node} {}

  model::node_info get_info() const { return {.chain_id = node_.chain_id.value(), .status = status_}; }
  model::probe_result probe_position(const model::branch& published_branch);
  void start_reading(const model::recovery_plan& plan, pipeline::batcher::sink send_batch);
  bool is_reading() const { return sequencer_.has_value(); }

  /// Lets the node send up to two blocks, then reads one. Returns a result once the input has ended.
  std::optional<error_or<>> run_step();
  void apply_credit(model::credit total_credit) { window_.apply_credit(total_credit); }
  /// Makes the node continue at the next height, without resending the blocks that a fork has replaced.
  void hide_forks() { cursor_.skip_forks(node_); }

 private:
  void request_blocks(ship::blocks_request request);
  void read_block();

  environment& environment_;
  const replay::chain_model& node_;
  const model::node_status status_ = node_.get_status();
  replay::client_cursor cursor_;
  std::deque<std::string> socket_;
  std::optional<model::block_position> probed_block_;
  pipeline::credit_window window_;
  std::optional<pipeline::block_sequencer> sequencer_;
};

}  // namespace windlass::test
