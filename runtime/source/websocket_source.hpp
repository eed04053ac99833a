// Reads blocks from one node into a `block_sequencer`. Acknowledges results only when there is credit, and detects a
// stalled node.
#pragma once

#include <mutex>

#include "runtime/pipeline/block_sequencer.hpp"
#include "runtime/pipeline/credit_window.hpp"
#include "runtime/pipeline/recovery.hpp"
#include "runtime/pipeline/watchdog.hpp"
#include "runtime/source/session.hpp"
#include "runtime/source/status_probe.hpp"

namespace windlass::sources {

/// The methods block, and must be called from one thread in declaration order, except those marked as thread-safe.
class websocket_source {
 public:
  explicit websocket_source(model::reader_options options) : options_{std::move(options)} {}

  void connect();
  const session& get_session() const { return *session_; }
  const digest& get_chain_id() const { return chain_id_; }

  /// Queries the node for the information that recovery needs about `published_branch`. This can send a blocks request,
  /// whose results `read_blocks` then continues to read.
  model::probe_result probe_node(const model::branch& published_branch);
  /// Call periodically between `probe_node` and `read_blocks`, so that a slow recovery does not block the node.
  void disconnect_if_blocking_node();
  void set_stop_after(std::uint32_t block_num) { options_.range.stop_after = block_num; }
  /// Reads until the last block of the range. On an error, the preceding blocks are delivered before it is thrown.
  void read_blocks(model::start_position start, const decoder::filter& filter, abi::abi_cache& abi_cache,
                   const pipeline::batcher::sink& deliver_batch);
  void close() { session_.reset(); }

  // Thread-safe.
  void set_credit(model::credit total_credit);
  /// A standby's node is included when the current node is compared with other nodes.
  void set_standby_progress(model::node_progress progress);
  model::reader_gauges get_gauges() const;
  const cancellation_ptr& get_cancellation() const { return cancellation_; }

 private:
  model::result_header request_first_result(ship::blocks_request request);
  void reconnect();
  void process_results(pipeline::block_sequencer& sequencer);
  void send_blocks_request(ship::blocks_request request);
  milliseconds on_idle(pipeline::block_sequencer& sequencer);
  void apply_credit();
  void wait_for_capacity(const std::optional<model::snapshot_chunk>& chunk);
  void compare_with_other_nodes(const pipeline::block_sequencer& sequencer);
  std::uint32_t get_newest_available_block() const;

  model::reader_options options_;
  const cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::unique_ptr<session> session_;
  digest chain_id_{};
  std::optional<model::result_header> first_result_;
  steady::time_point first_result_time_;
  pipeline::credit_window window_;
  pipeline::watchdog watchdog_{options_.timeout, steady::now()};
  std::uint64_t last_received_bytes_ = 0;
  pipeline::progress_monitor progress_{options_.timeout, steady::now()};
  std::optional<status_probe> status_probe_;
  // The total time for which the socket was not read, over closely consecutive waits.
  steady::duration unread_duration_{};
  steady::time_point last_unread_time_;
  std::uint64_t read_block_count_ = 0;
  bool has_read_all_blocks_ = false;

  mutable std::mutex mutex_;
  model::credit credit_;
  model::node_progress standby_progress_;
  model::reader_gauges gauges_;
};

}  // namespace windlass::sources
