#include "runtime/pipeline/commit_scheduler.hpp"

#include "runtime/base/assert.hpp"

namespace windlass::pipeline {

auto commit_scheduler::on_epoch_started(model::epoch_number epoch, const model::recovered_index& index) -> action_list {
  const auto& first_commit = index.plan->first_commit;
  epoch_ =
      epoch_state{.number = epoch,
                  .queue = commit_queue{first_commit},
                  .backpressure = backpressure_controller{options_.backpressure, first_commit.checkpoint.event_count},
                  .sent_commit_number = first_commit.checkpoint.commit_count,
                  .completed_commit_number = first_commit.checkpoint.commit_count};
  epoch_->backpressure.set_finality(first_commit.checkpoint.irreversible, first_commit.checkpoint.final_event_count);
  commit_size_.set_round_trip_time(index.redis_round_trip_time);
  if (!options_.backpressure.is_enabled) return {};
  return start_poll({.measure_bytes = true}, last_trim_time_);
}

auto commit_scheduler::on_epoch_aborted(std::optional<error_kind> cause, steady::time_point now) -> action_list {
  epoch_.reset();
  if (cause != error_kind::redis_out_of_memory) return {};
  commit_size_.on_out_of_memory();
  return start_poll({.trim = true, .keep_event_count = 0}, now);
}

auto commit_scheduler::on_batch_decoded(model::epoch_number epoch, model::decoded_batch batch, std::int64_t unix_ms)
    -> action_list {
  if (!is_current(epoch)) return {};
  epoch_->queue.add_batch(std::move(batch));
  return schedule_commits({}, unix_ms);
}

auto commit_scheduler::on_input_ended(model::epoch_number epoch, std::uint64_t seq, error_or<> result,
                                      std::int64_t unix_ms) -> action_list {
  if (!is_current(epoch)) return {};
  epoch_->queue.end_input(seq, std::move(result));
  return schedule_commits({}, unix_ms);
}

auto commit_scheduler::on_commit_completed(model::epoch_number epoch, std::shared_ptr<const model::commit> commit,
                                           std::int64_t unix_ms) -> action_list {
  if (!is_current(epoch)) return {};
  ++epoch_->completed_commit_number;
  WINDLASS_ASSERT(commit->checkpoint.commit_count == epoch_->completed_commit_number);
  WINDLASS_ASSERT(epoch_->completed_commit_number <= epoch_->sent_commit_number);
  commit_size_.on_commit_completed();
  return schedule_commits({report_commit{std::move(commit)}}, unix_ms);
}

auto commit_scheduler::on_backlog_polled(model::epoch_number epoch, std::optional<model::backlog> backlog,
                                         std::int64_t unix_ms) -> action_list {
  WINDLASS_ASSERT(running_poll_count_ > 0);
  --running_poll_count_;
  backlog_ = std::move(backlog);
  // While consumers are freeing capacity, poll again immediately. `backpressure.pollMs` is only the upper bound.
  const bool was_trimmed = backlog_ && backlog_->trimmed_entry_count > 0;
  poll_interval_ = std::min(was_trimmed ? min_poll_interval : poll_interval_ + poll_interval_ / 2,
                            options_.backpressure.poll_interval);
  if (backlog_ && is_current(epoch)) epoch_->backpressure.on_backlog_polled(*backlog_);
  // The report comes last, because a pause for low memory ends with each poll and begins again at the next block.
  auto actions = epoch_ ? schedule_commits({}, unix_ms) : action_list{};
  actions.emplace_back(make_report());
  return actions;
}

auto commit_scheduler::on_poll_timer(steady::time_point now) -> action_list {
  is_poll_scheduled_ = false;
  if (!epoch_ || running_poll_count_ > 0) return {};
  return start_poll({.trim = true}, now);
}

auto commit_scheduler::on_tick(steady::time_point now) -> action_list {
  if (running_poll_count_ > 0) return {};
  const bool is_trim_due = epoch_ && now - last_trim_time_ >= options_.trim_interval;
  const bool is_memory_low =
      backlog_ && backlog_->max_memory_bytes > 0 && backlog_->used_memory_bytes > backlog_->max_memory_bytes / 2;
  return start_poll({.trim = is_trim_due || is_memory_low}, now);
}

std::uint64_t commit_scheduler::get_event_credit() const {
  if (!epoch_ || is_paused() || !options_.backpressure.is_enabled) return 0;
  const auto high_water = options_.backpressure.high_water;
  return high_water - std::min(high_water, epoch_->backpressure.get_limited_event_count());
}

auto commit_scheduler::schedule_commits(action_list actions, std::int64_t unix_ms) -> action_list {
  auto& epoch = *epoch_;
  while (epoch.get_commits_in_flight() < limits::commits_in_flight) {
    auto commit = epoch.queue.build_commit(epoch.backpressure,
                                           std::min(commit_size_.get_limit_bytes(), options_.max_commit_bytes));
    if (!commit) break;
    ++epoch.sent_commit_number;
    WINDLASS_ASSERT(commit->checkpoint.commit_count == epoch.sent_commit_number);
    commit->checkpoint.committed_unix_ms = unix_ms;
    actions.emplace_back(send_commit{std::make_shared<const model::commit>(std::move(*commit))});
  }
  if (reported_state_ != get_visible_state()) actions.emplace_back(make_report());
  if (auto result = epoch.queue.get_epoch_result(); result && epoch.get_commits_in_flight() == 0)
    actions.emplace_back(end_epoch{std::move(*result)});
  if (epoch.backpressure.needs_trim() && running_poll_count_ == 0 && !is_poll_scheduled_) {
    is_poll_scheduled_ = true;
    actions.emplace_back(schedule_poll{poll_interval_});
  }
  return actions;
}

auto commit_scheduler::start_poll(poll_backlog poll, steady::time_point now) -> action_list {
  if (!has_stream_) return {};
  ++running_poll_count_;
  poll.trim = poll.trim && options_.is_trim_enabled;
  if (poll.trim) last_trim_time_ = now;
  if (options_.backpressure.keep_event_count == 0)
    poll.keep_event_count.reset();
  else if (!poll.keep_event_count)
    poll.keep_event_count =
        epoch_ ? epoch_->backpressure.get_keep_event_count() : options_.backpressure.keep_event_count;
  return {poll};
}

/// A pause begins when the last admitted commit has completed.
model::backpressure_state commit_scheduler::get_visible_state() const {
  if (!epoch_ || epoch_->get_commits_in_flight() > 0) return model::backpressure_state::running;
  return epoch_->backpressure.get_state();
}

auto commit_scheduler::make_report() -> report_backpressure {
  reported_state_ = get_visible_state();
  return {.backlog = backlog_, .state = reported_state_};
}

}  // namespace windlass::pipeline
