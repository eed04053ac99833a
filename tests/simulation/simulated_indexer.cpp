// The task scheduler, the Supervisor and the reader of a simulated indexer.
#include "tests/simulation/simulated_indexer.hpp"

namespace windlass::test {

simulated_indexer::simulated_indexer(environment& shared_environment)
    : environment_{shared_environment},
      controller_{{.reconnect = {.max_attempts = UINT32_MAX},
                   .node_count = shared_environment.nodes.size(),
                   .stop_after = shared_environment.identity.range.stop_after}},
      election_{{.identity = shared_environment.identity, .holder = holder_}},
      scheduler_{{.backpressure = shared_environment.backpressure,
                  .max_commit_bytes = 1 + get_random_below(shared_environment.random, 8000)},
                 shared_environment.get_time()} {
  for (coordinator::host_id index = 0; index < host_count; ++index) add_decoder_host();
  dispatch(controller_.start_epoch());
}

void simulated_indexer::run_step() {
  if (environment_.draw_one_in(100)) return send_tick();
  if (connection_ && connection_->is_reading() && environment_.draw_one_in(4)) return read_from_node();
  // The longer a queue is, the more often it runs, so that none grows without bound.
  const auto get_runnable_count = [this](std::size_t queue) {
    const bool is_blocked = queue == commit_thread && awaited_exec_ && !awaited_exec_->is_replied;
    return is_blocked ? 0 : queues_[queue].size();
  };
  auto task_count = unordered_tasks_.size();
  for (std::size_t queue = 0; queue < queue_count; ++queue) task_count += get_runnable_count(queue);
  if (task_count == 0) return;
  std::size_t index = get_random_below(environment_.random, task_count);
  for (std::size_t queue = 0; queue < queue_count; ++queue) {
    if (index < get_runnable_count(queue)) {
      const auto next_task = std::move(queues_[queue].front());
      queues_[queue].pop_front();
      return next_task();
    }
    index -= get_runnable_count(queue);
  }
  std::swap(unordered_tasks_[index], unordered_tasks_.back());
  const auto next_task = std::move(unordered_tasks_.back());
  unordered_tasks_.pop_back();
  next_task();
}

void simulated_indexer::schedule_at_step(std::int64_t due_step, task next_task) {
  unordered_tasks_.emplace_back([this, due_step, next_task = std::move(next_task)] mutable {
    if (environment_.step_count < due_step) return schedule_at_step(due_step, std::move(next_task));
    next_task();
  });
}

void simulated_indexer::fail_epoch(error_kind kind) {
  send_failure(controller_.get_epoch(), {kind, "an injected fault"});
}

void simulated_indexer::hide_forks() {
  if (!connection_ || !connection_->is_reading()) return;
  connection_->hide_forks();
  environment_.record_coverage("unannounced fork");
}

void simulated_indexer::set_nodes_reachable(bool is_reachable) {
  are_nodes_reachable_ = is_reachable;
  if (!is_reachable && connection_) send_failure(reader_epoch_, {error_kind::node_unreachable, "connection reset"});
}

bool simulated_indexer::has_seen_index(const model::checkpoint_record& checkpoint) const {
  return last_seen_checkpoint_ && last_seen_checkpoint_->index_id == checkpoint.index_id &&
         last_seen_checkpoint_->rebuild_count == checkpoint.rebuild_count;
}

void simulated_indexer::dispatch(controller::action_list actions) {
  for (auto& action : actions) std::visit([this](auto& typed_action) { execute(std::move(typed_action)); }, action);
  if (reported_phase_ != controller_.get_phase()) send_heartbeat();
}

void simulated_indexer::send_heartbeat() {
  reported_phase_ = controller_.get_phase();
  const model::heartbeat heartbeat{
      .status = {.state = std::string{get_phase_name(reported_phase_)}},
      .has_no_usable_node = controller_.has_no_usable_node() && environment_.bug != injected_bug::no_lease_handover};
  send(checkpointer, [this, heartbeat] { return election_.on_heartbeat(heartbeat); });
}

void simulated_indexer::send_failure(model::epoch_number epoch, const operation_error& error) {
  send(supervisor, [this, epoch, error] { return controller_.on_epoch_failed(epoch, error); });
}

void simulated_indexer::send_tick() {
  send(checkpointer, [this] { return election_.on_renewal_timer(); });
  send(publisher, [this] { return scheduler_.on_tick(environment_.get_time()); });
  send(pool, [this] { return coordinator_.on_tick(environment_.get_time()); });
}

void simulated_indexer::execute(controller::connect_to_node action) {
  post(reader, [this, action] {
    if (!are_nodes_reachable_) return send_failure(action.epoch, {error_kind::node_unreachable, "connection refused"});
    reader_epoch_ = action.epoch;
    batch_count_ = 0;
    connection_.emplace(environment_, environment_.nodes.at((first_node_index_ + action.node_index) % 2));
    send(supervisor,
         [this, action, node = connection_->get_info()] { return controller_.on_node_connected(action.epoch, node); });
  });
}

void simulated_indexer::execute(const controller::open_index& action) {
  post(publisher, [this] {
    poll_restart_count_ = environment_.redis_restart_count;
    scheduler_.on_stream_selected();
  });
  send(checkpointer, [this, action] { return election_.on_open_requested(action.epoch, action.node.chain_id); });
}

void simulated_indexer::execute(const controller::probe_position& action) {
  post(reader, [this, action] {
    const auto probe = try_invoke([&] { return connection_.value().probe_position(action.published_branch); });
    if (!probe) return send_failure(action.epoch, probe.error());
    send(supervisor, [this, epoch = action.epoch, probe] { return controller_.on_position_probed(epoch, *probe); });
  });
}

void simulated_indexer::execute(const controller::recover_index& action) {
  send(checkpointer, [this, action] {
    return election_.on_recovery_requested(action.epoch, action.node, environment_.get_unix_ms(),
                                           environment_.make_token());
  });
}

void simulated_indexer::execute(const controller::start_pipeline& action) {
  send(publisher, [this, action] { return scheduler_.on_epoch_started(action.epoch, action.index); });
  post(pool, [this, action] {
    plan_ = action.index.plan;
    coordinator_.on_epoch_started(action.epoch, action.index, {});
  });
  post(reader, [this, action] {
    connection_.value().start_reading(*action.index.plan, [this, epoch = action.epoch](model::batch batch) {
      ++batch_count_;
      send(pool, [this, epoch, shared_batch = std::make_shared<const model::batch>(std::move(batch))] {
        return coordinator_.on_batch_read(epoch, shared_batch, environment_.get_time());
      });
    });
  });
}

void simulated_indexer::read_from_node() {
  const auto result = connection_->run_step();
  if (!result) return;
  // The reader's thread can be descheduled for any time before it reports the end of the input.
  const auto report = [this, result, epoch = reader_epoch_, seq = batch_count_] {
    send_input_ended(epoch, seq, *result);
  };
  schedule_at_step(environment_.step_count + get_random_below(environment_.random, 60), report);
}

void simulated_indexer::execute(controller::disconnect_from_node) {
  post(reader, [this] { connection_.reset(); });
}

void simulated_indexer::execute(controller::abort_epoch abort) {
  execute(controller::disconnect_from_node{});
  post(pool, [this] { coordinator_.on_epoch_aborted(); });
  send(publisher, [this, abort] { return scheduler_.on_epoch_aborted(abort.cause, environment_.get_time()); });
  post(checkpointer, [this] {
    election_.on_epoch_aborted();
    close_session();
  });
}

void simulated_indexer::execute(const controller::schedule_retry& retry) {
  if (retry.error.kind == error_kind::internal) throw operation_error{retry.error};
  environment_.record_coverage(get_error_code(retry.error.kind));
  schedule_at_step(environment_.step_count + (retry.delay.count() > 0 ? 40 : 0),
                   [this, epoch = retry.epoch] { dispatch(controller_.on_retry_timer(epoch)); });
}

void simulated_indexer::execute(const controller::shut_down& shutdown) {
  post(checkpointer, [this, result = shutdown.result] {
    post(commit_thread, [this, result, release = election_.on_shutdown(result)] {
      if (release && environment_.redis.lease_holder == holder_) environment_.redis.replace_lease_holder(std::nullopt);
      exit_result_ = result;
    });
  });
}

}  // namespace windlass::test
