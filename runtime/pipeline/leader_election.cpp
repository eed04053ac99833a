#include "runtime/pipeline/leader_election.hpp"

#include "runtime/base/assert.hpp"
#include "runtime/pipeline/recovery.hpp"

namespace windlass::pipeline {
namespace {

constexpr milliseconds standby_poll_interval{50};

}  // namespace

auto leader_election::on_open_requested(model::epoch_number epoch, const digest& chain_id) -> action_list {
  chain_id_ = chain_id;
  epoch_ = {.number = epoch, .identity = options_.identity};
  auto& identity = epoch_->identity;
  // A process that has seen a checkpoint treats its chain and number format as configured.
  if (const auto* const newest = history_.find_newest()) {
    identity.chain_id = chain_id;
    identity.number_format = identity.number_format.value_or(newest->number_format);
  }
  return {open_index{.chain_id = chain_id, .identity = identity}};
}

auto leader_election::on_index_read(model::epoch_number epoch, model::stored_index stored) -> action_list {
  if (!is_current(epoch)) return {};
  epoch_->stored = std::move(stored);
  if (!epoch_->fence) return start_lease_attempt();
  lease_ = {.epoch = epoch, .chain_id = chain_id_.value(), .fence = *epoch_->fence};
  has_been_leader_ = true;
  return finish_election();
}

auto leader_election::start_lease_attempt() -> action_list {
  if (is_range_completed()) return finish_election();
  if (!options_.allows_filter_change || has_committed_) return {check_leader_filter{}};
  return {acquire_lease{}};
}

auto leader_election::on_filter_checked(model::epoch_number epoch) -> action_list {
  if (!is_current(epoch)) return {};
  return {acquire_lease{}};
}

auto leader_election::on_lease_attempt(model::epoch_number epoch, std::optional<model::lease_attempt> attempt)
    -> action_list {
  // The term also changes for an aborted epoch or an unknown outcome, because the next attempt would find the lease
  // held and would not detect an expiry.
  if (!attempt || !attempt->was_already_owned) ++term_;
  if (!attempt || !is_current(epoch)) return {};
  if (!attempt->other_holder) {
    epoch_->fence = std::move(attempt->fence);
    // Only a read after the new fence is guaranteed to include the previous writer's last commit.
    return {read_index{}};
  }
  epoch_->leader = std::move(*attempt->other_holder);
  poll_as_standby poll;
  if (!epoch_->is_standby) poll.note = plan_recovery({.other_lease_holder = epoch_->leader}).get_decision();
  epoch_->is_standby = true;
  return {std::move(poll)};
}

auto leader_election::on_standby_polled(model::epoch_number epoch, std::optional<model::checkpoint_record> checkpoint)
    -> action_list {
  if (!is_current(epoch)) return {};
  action_list actions;
  if (checkpoint) history_.on_checkpoint_read(*checkpoint);
  // The leader has started a new index on an empty Redis. Only this process can fill the gap to the lost one.
  const auto* const lost = checkpoint ? history_.find_replaced_index(*checkpoint) : nullptr;
  if (lost != nullptr && !epoch_->has_preempted) {
    epoch_->has_preempted = true;
    auto reason = fmt::format("Redis has lost the index that began at block {}, and {} has started another at block {}",
                              lost->first_block, epoch_->leader, checkpoint->first_block);
    actions.emplace_back(preempt_leader{{.kind = "preempt", .reason = std::move(reason)}});
  }
  epoch_->stored = {.checkpoint = checkpoint};
  actions.emplace_back(report_election{
      {.outcome = model::election_outcome::standby, .leader = epoch_->leader, .checkpoint = std::move(checkpoint)}});
  actions.emplace_back(schedule_poll{standby_poll_interval});
  return actions;
}

auto leader_election::on_poll_timer(model::epoch_number epoch) -> action_list {
  if (!is_current(epoch)) return {};
  return start_lease_attempt();
}

auto leader_election::finish_election() -> action_list {
  const auto& stored = epoch_->stored;
  if (stored.checkpoint) history_.on_checkpoint_read(*stored.checkpoint);
  model::election_result result;
  if (is_range_completed())
    result.outcome = model::election_outcome::range_completed;
  else if (epoch_->is_standby)
    result.outcome = model::election_outcome::promoted;
  else
    result.published_branch = stored.get_published_branch().value_or(model::branch{});
  epoch_->is_standby = false;
  return {report_election{std::move(result)}};
}

bool leader_election::is_range_completed() const {
  const auto stop_after = options_.identity.range.stop_after;
  const auto& stored = epoch_->stored;
  if (!stop_after) return false;
  if (stored.adoption) return stored.adoption->published_branch.get_next_block_num() > *stop_after;
  return stored.checkpoint && !stored.is_stream_deleted() && stored.checkpoint->get_block_num() >= *stop_after;
}

auto leader_election::on_recovery_requested(model::epoch_number epoch, const model::probe_result& node,
                                            std::int64_t unix_ms, std::string new_index_id) -> action_list {
  if (!is_current(epoch)) return {};
  WINDLASS_ASSERT(epoch_->fence.has_value());
  const auto& stored = epoch_->stored;
  auto plan = plan_recovery({.identity = epoch_->identity,
                             .stored = stored,
                             .node_chain_id = chain_id_.value(),
                             .node = node,
                             .history = history_,
                             .term = term_,
                             .unix_ms = unix_ms,
                             .new_index_id = std::move(new_index_id)});
  if (stored.checkpoint && !plan.failure && !plan.is_loss_possible)
    history_.on_checkpoint_verified(*stored.checkpoint, term_);
  return {apply_plan{std::move(plan)}};
}

void leader_election::on_commit_completed(const model::checkpoint_record& checkpoint) {
  history_.on_commit_completed(checkpoint);
  has_committed_ = true;
}

auto leader_election::on_heartbeat(model::heartbeat heartbeat) -> action_list {
  const bool has_state_changed = heartbeat.status.state != heartbeat_.status.state;
  heartbeat_ = std::move(heartbeat);
  if (!has_state_changed) return {};
  return on_renewal_timer();
}

auto leader_election::on_renewal_timer() -> action_list {
  is_renewal_queued_ = lease_in_renewal_.has_value();
  if (!lease_ || lease_in_renewal_) return {};
  lease_in_renewal_ = lease_;
  return {renew_lease{*lease_}};
}

auto leader_election::on_lease_renewed(bool is_owned) -> action_list {
  if (is_owned) return on_lease_reacquired(true);
  ++term_;  // Must precede the reacquisition, after which the expiry is undetectable.
  return {reacquire_lease{lease_in_renewal_.value()}};
}

auto leader_election::on_lease_reacquired(bool is_owned) -> action_list {
  if (!is_owned) return finish_renewal({report_lease_lost{lease_in_renewal_.value().epoch}});
  if (!lease_) return finish_renewal({});  // The final status must not be overwritten.
  return {publish_status{.lease = lease_in_renewal_.value(), .status = heartbeat_.status}};
}

auto leader_election::on_status_published(std::optional<model::standby_record> standby) -> action_list {
  if (!standby || standby->holder == options_.holder) return finish_renewal({});
  if (!heartbeat_.has_no_usable_node) return finish_renewal({report_standby_found{std::move(*standby)}});
  ++term_;  // Must precede the handover, which lets another process commit.
  return {hand_over_lease{.lease = lease_in_renewal_.value(), .standby = std::move(*standby)}};
}

auto leader_election::on_handover_finished(model::standby_record standby, bool has_lease) -> action_list {
  // An aborted epoch has replaced the fence, so no later handover could succeed either. Let the lease expire.
  if (!has_lease && lease_ && lease_->fence == lease_in_renewal_.value().fence) lease_.reset();
  return finish_renewal({report_standby_found{.standby = std::move(standby), .has_lease = has_lease}});
}

auto leader_election::finish_renewal(action_list actions) -> action_list {
  lease_in_renewal_.reset();
  if (is_renewal_queued_) actions.append_range(on_renewal_timer());
  return actions;
}

auto leader_election::on_shutdown(const error_or<>& result) -> std::optional<release_lease> {
  epoch_.reset();
  lease_.reset();
  if (!chain_id_) return std::nullopt;
  release_lease release{.chain_id = *chain_id_};
  if (has_been_leader_) {
    release.final_status = {.state = std::string{get_phase_name(model::phase::stopped)},
                            .observed_head = heartbeat_.status.observed_head};
    if (!result) release.final_status->error = result.error().kind;
  }
  // Settings that do not match the index must leave it unchanged.
  if (!result &&
      (has_been_leader_ || (options_.identity.chain_id && result.error().kind != error_kind::invalid_config)))
    release.note = {.kind = "exit",
                    .reason = fmt::format("{}: {}", get_error_code(result.error().kind), result.error().message)};
  return release;
}

}  // namespace windlass::pipeline
