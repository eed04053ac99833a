#include "runtime/pipeline/epoch_controller.hpp"

#include "runtime/base/assert.hpp"
#include "runtime/pipeline/recovery.hpp"

namespace windlass::pipeline {

using model::phase;

epoch_controller::epoch_controller(options settings) : options_{std::move(settings)} {}

auto epoch_controller::start_epoch() -> action_list {
  WINDLASS_ASSERT(phase_ != phase::stopping);
  const auto abort = end_epoch(std::nullopt);
  phase_ = phase::connecting;
  return {abort, connect_to_node{.epoch = epoch_, .node_index = backoff_.get_node_index()}};
}

auto epoch_controller::on_node_connected(model::epoch_number epoch, model::node_info node) -> action_list {
  if (epoch != epoch_) return {};
  WINDLASS_ASSERT(phase_ == phase::connecting);
  const auto identity = try_invoke([&] { check_identity({.chain_id = chain_id_}, {}, node.chain_id); });
  if (!identity) return on_epoch_failed(epoch, identity.error());
  node_ = std::move(node);
  has_no_usable_node_ = false;
  backoff_.on_connected(node_.status.head.num);
  phase_ = phase::recovering;
  return {open_index{.epoch = epoch_, .node = node_}};
}

auto epoch_controller::on_election_result(model::epoch_number epoch, model::election_result result) -> action_list {
  using enum model::election_outcome;
  if (result.outcome == range_completed) return on_stop_requested({});  // This applies in any epoch.
  if (epoch != epoch_) return {};
  if (result.outcome == promoted) return start_epoch();
  chain_id_ = node_.chain_id;  // Redis has accepted this chain, so every later node must be on it.
  if (result.outcome == leader)
    return {probe_position{.epoch = epoch_, .published_branch = std::move(result.published_branch)}};

  action_list actions;
  if (phase_ != phase::standby) actions.emplace_back(disconnect_from_node{});
  actions.emplace_back(report_standby{.leader = std::move(result.leader), .checkpoint = std::move(result.checkpoint)});
  phase_ = phase::standby;
  reset_backoff();
  return actions;
}

auto epoch_controller::on_position_probed(model::epoch_number epoch, model::probe_result node) -> action_list {
  if (epoch != epoch_) return {};
  WINDLASS_ASSERT(phase_ == phase::recovering);
  return {recover_index{.epoch = epoch_, .node = node}};
}

auto epoch_controller::on_index_recovered(model::epoch_number epoch, model::recovered_index index) -> action_list {
  if (epoch != epoch_) return {};
  WINDLASS_ASSERT(phase_ == phase::recovering);
  phase_ = phase::indexing;
  return {start_pipeline{.epoch = epoch_, .node = node_, .index = std::move(index)}};
}

auto epoch_controller::on_commit_completed(model::epoch_number epoch, const model::checkpoint_record& checkpoint)
    -> action_list {
  if (epoch != epoch_) return {};
  WINDLASS_ASSERT(phase_ == phase::indexing);
  reset_backoff();
  if (checkpoint.get_block_num() >= options_.stop_after.value_or(UINT32_MAX)) return on_stop_requested({});
  return {};
}

auto epoch_controller::on_epoch_failed(model::epoch_number epoch, operation_error error) -> action_list {
  if (epoch != epoch_ || phase_ == phase::stopping) return {};
  std::optional<milliseconds> delay;
  if (error.kind == error_kind::lease_lost && can_retry_immediately_) {
    can_retry_immediately_ = false;
    delay = milliseconds{0};
  } else {
    delay = backoff_.on_failure(error.kind);
  }
  if (!delay) {
    if (backoff_.get_attempt_count() >= std::max(options_.reconnect.max_attempts, 1U))
      error.message = fmt::format("giving up after {} attempts: {}", backoff_.get_attempt_count(), error.message);
    return on_stop_requested(std::unexpected{std::move(error)});
  }
  const auto abort = end_epoch(error.kind);
  has_no_usable_node_ = backoff_.get_attempt_count() > 0 && get_subsystem(error.kind) != subsystem::redis;
  phase_ = phase::backoff;
  return {abort, schedule_retry{.epoch = epoch_, .delay = *delay, .error = std::move(error)}};
}

auto epoch_controller::on_retry_timer(model::epoch_number epoch) -> action_list {
  if (epoch != epoch_) return {};
  return start_epoch();
}

auto epoch_controller::on_stop_requested(error_or<> result) -> action_list {
  if (phase_ == phase::stopping) return {};
  phase_ = phase::stopping;
  return {end_epoch(std::nullopt), shut_down{std::move(result)}};
}

bool epoch_controller::on_caught_up() {
  if (phase_ != phase::indexing || backoff_.get_attempt_count() == 0) return false;
  reset_backoff();
  return true;
}

auto epoch_controller::end_epoch(std::optional<error_kind> cause) -> abort_epoch {
  ++epoch_;
  return {cause};
}

void epoch_controller::reset_backoff() {
  backoff_.on_progress();
  can_retry_immediately_ = true;
}

}  // namespace windlass::pipeline
