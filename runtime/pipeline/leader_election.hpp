// The Checkpointer's state machine: acquires the lease or stands by, renews or hands over the lease, and keeps the
// history from which recovery decides whether Redis may have lost writes.
#pragma once

#include <variant>

#include "runtime/model/epoch.hpp"
#include "runtime/pipeline/commit_history.hpp"

namespace windlass::pipeline {

class leader_election {
 public:
  struct options {
    model::index_identity identity;
    std::string holder;                 ///< This process's name in the lease.
    bool allows_filter_change = false;  ///< `start --change-filter`.
  };

  struct acquired_lease {
    model::epoch_number epoch = 0;
    digest chain_id{};
    std::string fence;
  };

  // Actions on the epoch's connection, which must run in order. Each comment names the handler of the result.
  /// `on_index_read`.
  struct open_index {
    digest chain_id{};
    model::index_identity identity;
  };
  /// `on_filter_checked`.
  struct check_leader_filter {};
  /// `on_lease_attempt`, also after an error.
  struct acquire_lease {};
  /// `on_index_read`.
  struct read_index {};
  /// Advertises this standby and reads the checkpoint. `on_standby_polled`.
  struct poll_as_standby {
    std::optional<model::journal_note> note;
  };
  /// Revokes the leader's lease, and deletes its fence.
  struct preempt_leader {
    model::journal_note note;
  };
  /// Journals the plan and loads its ABIs.
  struct apply_plan {
    model::recovery_plan plan;
  };

  // Actions on the lease connection, one at a time. An error goes to `on_renewal_failed`.
  /// `on_lease_renewed`.
  struct renew_lease {
    acquired_lease lease;
  };
  /// `on_lease_reacquired`.
  struct reacquire_lease {
    acquired_lease lease;
  };
  /// Writes the status and reads the standby record. `on_status_published`.
  struct publish_status {
    acquired_lease lease;
    model::leader_status status;
  };
  /// `on_handover_finished`.
  struct hand_over_lease {
    acquired_lease lease;
    model::standby_record standby;
  };

  /// Call `on_poll_timer` after `delay`.
  struct schedule_poll {
    milliseconds delay{};
  };
  struct report_election {
    model::election_result result;
  };
  struct report_lease_lost {
    model::epoch_number epoch = 0;
  };
  struct report_standby_found {
    model::standby_record standby;
    bool has_lease = false;  ///< The lease has just been handed over to `standby`.
  };

  /// All but `report_lease_lost` belong to the epoch that `get_epoch` returns.
  using action = std::variant<open_index, check_leader_filter, acquire_lease, read_index, poll_as_standby,
                              preempt_leader, apply_plan, renew_lease, reacquire_lease, publish_status, hand_over_lease,
                              schedule_poll, report_election, report_lease_lost, report_standby_found>;
  using action_list = std::vector<action>;

  struct release_lease {
    digest chain_id{};
    std::optional<model::leader_status> final_status;  ///< Written only if this process still holds the lease.
    std::optional<model::journal_note> note;
  };

  explicit leader_election(options settings) : options_{std::move(settings)} {}

  [[nodiscard]] action_list on_open_requested(model::epoch_number epoch, const digest& chain_id);
  [[nodiscard]] action_list on_index_read(model::epoch_number epoch, model::stored_index stored);
  [[nodiscard]] action_list on_filter_checked(model::epoch_number epoch);
  /// `attempt` is empty if its outcome is unknown.
  [[nodiscard]] action_list on_lease_attempt(model::epoch_number epoch, std::optional<model::lease_attempt> attempt);
  [[nodiscard]] action_list on_standby_polled(model::epoch_number epoch,
                                              std::optional<model::checkpoint_record> checkpoint);
  [[nodiscard]] action_list on_poll_timer(model::epoch_number epoch);
  /// `new_index_id` is random, and used if the plan begins a generation.
  [[nodiscard]] action_list on_recovery_requested(model::epoch_number epoch, const model::probe_result& node,
                                                  std::int64_t unix_ms, std::string new_index_id);
  void on_epoch_aborted() { epoch_.reset(); }

  /// Must precede the next epoch's `on_index_read`. `term` is from before the commit's guard was read.
  void on_commit_sent(const model::checkpoint_record& checkpoint, lease_term term) {
    history_.on_commit_sent(checkpoint, term);
  }
  void on_commit_completed(const model::checkpoint_record& checkpoint);

  [[nodiscard]] action_list on_heartbeat(model::heartbeat heartbeat);
  [[nodiscard]] action_list on_renewal_timer();
  [[nodiscard]] action_list on_lease_renewed(bool is_owned);
  [[nodiscard]] action_list on_lease_reacquired(bool is_owned);
  [[nodiscard]] action_list on_status_published(std::optional<model::standby_record> standby);
  [[nodiscard]] action_list on_handover_finished(model::standby_record standby, bool has_lease);
  /// Not an error of the epoch: the next commit or backlog poll detects an outage.
  [[nodiscard]] action_list on_renewal_failed() { return finish_renewal({}); }

  /// Returns `std::nullopt` if the chain is unknown, in which case there is no lease to release.
  [[nodiscard]] std::optional<release_lease> on_shutdown(const error_or<>& result);

  /// 0 between epochs.
  model::epoch_number get_epoch() const { return epoch_ ? epoch_->number : 0; }
  lease_term get_term() const { return term_; }
  bool is_standby() const { return epoch_ && epoch_->is_standby; }
  bool has_acquired_lease() const { return lease_.has_value(); }

 private:
  struct epoch_state {
    model::epoch_number number = 0;
    model::index_identity identity;
    model::stored_index stored;
    std::optional<std::string> fence;  ///< Set once the lease is acquired.
    std::string leader;
    bool is_standby = false;
    bool has_preempted = false;
  };

  bool is_current(model::epoch_number epoch) const { return epoch_ && epoch_->number == epoch; }
  bool is_range_completed() const;
  action_list start_lease_attempt();
  action_list finish_election();
  action_list finish_renewal(action_list actions);

  options options_;
  std::optional<digest> chain_id_ = options_.identity.chain_id;
  commit_history history_{options_.identity.range.irreversible_only};
  lease_term term_ = 0;
  bool has_been_leader_ = false;
  bool has_committed_ = false;
  std::optional<epoch_state> epoch_;

  /// Renewed between epochs too, so that a term can outlast a restart of Redis.
  std::optional<acquired_lease> lease_;
  std::optional<acquired_lease> lease_in_renewal_;
  bool is_renewal_queued_ = false;
  model::heartbeat heartbeat_;
};

}  // namespace windlass::pipeline
