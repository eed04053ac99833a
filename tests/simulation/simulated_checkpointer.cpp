// The Checkpointer of a simulated indexer, with its commit thread and its lease thread.
#include "tests/simulation/simulated_indexer.hpp"

namespace windlass::test {

void simulated_indexer::run_in_session(std::function<void(redis_session&)> job) {
  post(commit_thread, [this, job = std::move(job), session = session_] {
    if (session->is_cancelled) return;
    const auto result = try_invoke([&] {
      if (session->redis_restart_count != environment_.redis_restart_count)
        throw operation_error{error_kind::redis_unreachable, "connection reset"};
      job(*session);
    });
    if (result) return;
    session->is_cancelled = true;
    send_failure(session->epoch, result.error());
  });
}

void simulated_indexer::close_session() {
  if (session_) session_->is_cancelled = true;
  if (awaited_exec_) awaited_exec_->is_abandoned = true;
  awaited_exec_.reset();
}

void simulated_indexer::refresh_groups() {
  for (const auto& [group_name, delivered_id] : environment_.redis.stream.groups) group_names_.insert(group_name);
}

void simulated_indexer::execute(const election::open_index&) {
  session_ = std::make_shared<redis_session>(election_.get_epoch(), environment_.redis_restart_count);
  execute(election::read_index{});
}

void simulated_indexer::execute(election::check_leader_filter) {
  run_in_session([this](redis_session& session) {
    send(checkpointer, [this, epoch = session.epoch] { return election_.on_filter_checked(epoch); });
  });
}

void simulated_indexer::execute(election::acquire_lease) {
  run_in_session([this](redis_session& session) {
    std::optional attempt = environment_.redis.acquire_lease(holder_, environment_.make_token());
    session.fence = attempt->fence;
    if (!attempt->other_holder) environment_.lease_renewal_step = environment_.step_count;
    if (environment_.bug == injected_bug::undetected_expiry) attempt->was_already_owned = true;
    if (environment_.are_faults_enabled && environment_.draw_one_in(50)) attempt.reset();
    send(checkpointer, [this, epoch = session.epoch, attempt] { return election_.on_lease_attempt(epoch, attempt); });
    if (!attempt) throw operation_error{error_kind::redis_unreachable, "the reply was lost"};
  });
}

void simulated_indexer::execute(election::read_index) {
  run_in_session([this](redis_session& session) {
    send(checkpointer, [this, epoch = session.epoch, stored = environment_.redis.read_index()] {
      return election_.on_index_read(epoch, stored);
    });
  });
}

void simulated_indexer::execute(const election::poll_as_standby&) {
  run_in_session([this](redis_session& session) {
    environment_.redis.standby = {.holder = holder_};
    refresh_groups();
    send(checkpointer, [this, epoch = session.epoch, checkpoint = environment_.redis.checkpoint] {
      if (checkpoint && epoch == election_.get_epoch()) last_seen_checkpoint_ = checkpoint;
      const bool should_omit_checkpoint = environment_.bug == injected_bug::standby_without_history;
      return election_.on_standby_polled(epoch, should_omit_checkpoint ? std::nullopt : checkpoint);
    });
  });
}

void simulated_indexer::execute(const election::preempt_leader&) {
  run_in_session([this](redis_session&) {
    environment_.redis.replace_lease_holder(holder_);
    environment_.lease_renewal_step = environment_.step_count;
    environment_.record_coverage("preempted leader");
  });
}

void simulated_indexer::execute(const election::apply_plan& action) {
  run_in_session([this, plan = action.plan](redis_session& session) {
    if (plan.failure) throw operation_error{*plan.failure};
    const auto& checkpoint = environment_.redis.checkpoint;
    if (checkpoint && !plan.is_loss_possible &&
        checkpoint->redis_history_id != plan.first_commit.checkpoint.redis_history_id)
      environment_.record_coverage("restart without a fork");
    for (const auto& group_name : group_names_)
      if (plan.is_loss_possible && environment_.subscriptions.contains(group_name))
        environment_.redis.stream.groups.try_emplace(group_name, 0);
    send(supervisor, [this, epoch = session.epoch, index = environment_.redis.load_abis(plan)] {
      return controller_.on_index_recovered(epoch, index);
    });
  });
}

void simulated_indexer::write_commit(const std::shared_ptr<const model::commit>& commit) {
  run_in_session([this, commit, term = election_.get_term()](redis_session& session) {
    if (environment_.bug != injected_bug::no_guard && !environment_.redis.check_guard(*commit, session.fence))
      throw operation_error{error_kind::lease_lost, "the guard failed"};
    if (!environment_.redis.check_entry_count(*commit) &&
        !(environment_.are_faults_enabled && environment_.draw_one_in(2)))
      throw operation_error{error_kind::redis_unavailable, "the stream has been deleted"};
    post(checkpointer, [this, commit, term] { election_.on_commit_sent(commit->checkpoint, term); });
    awaited_exec_ = std::make_shared<pending_exec>(commit, session.fence);
    environment_.pending_execs.push_back(awaited_exec_);
  });
  run_in_session([this, commit](redis_session& session) {
    if (awaited_exec_->has_executed != true) throw operation_error{error_kind::lease_lost, "the EXEC was discarded"};
    post(checkpointer, [this, commit] {
      election_.on_commit_completed(commit->checkpoint);
      last_seen_checkpoint_ = commit->checkpoint;
    });
    send(publisher, [this, commit, epoch = session.epoch] {
      return scheduler_.on_commit_completed(epoch, commit, environment_.get_unix_ms());
    });
  });
}

/// Runs `job` on the lease thread. If a failure is injected, `job` may or may not have been executed.
void simulated_indexer::run_renewal_step(task job) {
  post(lease_thread, [this, job = std::move(job)] {
    if (!environment_.are_faults_enabled || !environment_.draw_one_in(30)) return job();
    if (environment_.draw_one_in(2)) {
      job();
      queues_[checkpointer].pop_back();  // Drops the result that `job` has sent.
    }
    send(checkpointer, [this] { return election_.on_renewal_failed(); });
  });
}

void simulated_indexer::execute(const election::renew_lease& action) {
  run_renewal_step([this, action] {
    auto& redis = environment_.redis;
    if (environment_.bug == injected_bug::undetected_expiry) redis.reacquire_lease(holder_, action.lease.fence);
    if (redis.lease_holder == holder_) environment_.lease_renewal_step = environment_.step_count;
    const bool is_held = redis.lease_holder == holder_ || environment_.bug == injected_bug::undetected_expiry;
    send(checkpointer, [this, is_held] { return election_.on_lease_renewed(is_held); });
  });
}

void simulated_indexer::execute(const election::reacquire_lease& action) {
  run_renewal_step([this, action] {
    const bool is_held = environment_.redis.reacquire_lease(holder_, action.lease.fence);
    if (is_held) environment_.record_coverage("reacquired lease");
    send(checkpointer, [this, is_held] { return election_.on_lease_reacquired(is_held); });
  });
}

void simulated_indexer::execute(const election::publish_status&) {
  run_renewal_step([this] {
    refresh_groups();
    send(checkpointer, [this, standby = environment_.redis.standby] { return election_.on_status_published(standby); });
  });
}

void simulated_indexer::execute(const election::hand_over_lease& action) {
  run_renewal_step([this, action] {
    const bool has_lease = environment_.redis.hand_over_lease(holder_, action.lease.fence, action.standby.holder);
    send(checkpointer, [this, action, has_lease] { return election_.on_handover_finished(action.standby, has_lease); });
  });
}

void simulated_indexer::execute(election::schedule_poll) {
  unordered_tasks_.emplace_back([this, epoch = election_.get_epoch()] { dispatch(election_.on_poll_timer(epoch)); });
}

void simulated_indexer::execute(const election::report_election& report) {
  if (report.result.outcome == model::election_outcome::promoted) environment_.record_coverage("promoted standby");
  send(supervisor,
       [this, epoch = election_.get_epoch(), report] { return controller_.on_election_result(epoch, report.result); });
}

void simulated_indexer::execute(election::report_lease_lost report) {
  send_failure(report.epoch, {error_kind::lease_lost, "the renewal failed"});
}

void simulated_indexer::execute(const election::report_standby_found& report) {
  if (report.has_lease) environment_.record_coverage("lease handover");
}

}  // namespace windlass::test
