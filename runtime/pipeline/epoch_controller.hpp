// The Supervisor's state machine: starts an epoch step by step, and chooses between a retry and a shutdown when it
// fails.
#pragma once

#include <variant>

#include "runtime/model/epoch.hpp"
#include "runtime/pipeline/backoff.hpp"

namespace windlass::pipeline {

class epoch_controller {
 public:
  struct options {
    model::backoff_options reconnect;
    std::size_t node_count = 1;
    std::optional<digest> chain_id;
    std::optional<std::uint32_t> stop_after;
  };

  // The startup steps, in order. Each of the first four has an `on_` function that receives its result.
  struct connect_to_node {
    model::epoch_number epoch = 0;
    std::size_t node_index = 0;
  };
  struct open_index {
    model::epoch_number epoch = 0;
    model::node_info node;
  };
  struct probe_position {
    model::epoch_number epoch = 0;
    model::branch published_branch;
  };
  struct recover_index {
    model::epoch_number epoch = 0;
    model::probe_result node;
  };
  struct start_pipeline {
    model::epoch_number epoch = 0;
    model::node_info node;
    model::recovered_index index;
  };

  struct disconnect_from_node {};
  struct abort_epoch {
    std::optional<error_kind> cause;
  };
  /// Call `on_retry_timer` after `delay`.
  struct schedule_retry {
    model::epoch_number epoch = 0;
    milliseconds delay{};
    operation_error error;
  };
  /// Always the last action.
  struct shut_down {
    error_or<> result;
  };
  struct report_standby {
    std::string leader;
    std::optional<model::checkpoint_record> checkpoint;
  };

  using action = std::variant<connect_to_node, open_index, probe_position, recover_index, start_pipeline,
                              disconnect_from_node, abort_epoch, schedule_retry, shut_down, report_standby>;
  using action_list = std::vector<action>;

  explicit epoch_controller(options settings);

  [[nodiscard]] action_list start_epoch();
  [[nodiscard]] action_list on_node_connected(model::epoch_number epoch, model::node_info node);
  /// A standby receives one result per poll.
  [[nodiscard]] action_list on_election_result(model::epoch_number epoch, model::election_result result);
  [[nodiscard]] action_list on_position_probed(model::epoch_number epoch, model::probe_result node);
  [[nodiscard]] action_list on_index_recovered(model::epoch_number epoch, model::recovered_index index);
  [[nodiscard]] action_list on_commit_completed(model::epoch_number epoch, const model::checkpoint_record& checkpoint);
  [[nodiscard]] action_list on_epoch_failed(model::epoch_number epoch, operation_error error);
  [[nodiscard]] action_list on_retry_timer(model::epoch_number epoch);
  [[nodiscard]] action_list on_stop_requested(error_or<> result);
  /// The node has no block to send and everything is committed. Returns whether that has reset the backoff: a halted
  /// chain has no commit to reset it, and a proxy may drop idle connections for days.
  bool on_caught_up();

  model::epoch_number get_epoch() const { return epoch_; }
  model::phase get_phase() const { return phase_; }
  /// Set once Redis has accepted a node's chain, or by `chain.id`.
  const std::optional<digest>& get_chain_id() const { return chain_id_; }
  /// True from a round in which every node failed until the next connection.
  bool has_no_usable_node() const { return has_no_usable_node_; }

 private:
  abort_epoch end_epoch(std::optional<error_kind> cause);
  void reset_backoff();

  options options_;
  backoff backoff_{options_.reconnect, options_.node_count};
  std::optional<digest> chain_id_ = options_.chain_id;
  model::epoch_number epoch_ = 0;
  model::phase phase_ = model::phase::connecting;
  model::node_info node_;
  /// Losing the lease counts as a failed attempt only if it happens again without a commit or a period as standby.
  bool can_retry_immediately_ = true;
  bool has_no_usable_node_ = false;
};

}  // namespace windlass::pipeline
