#include "actors/writer_session.hpp"

#include "runtime/base/log.hpp"
#include "runtime/compat/parser2/adoption.hpp"
#include "runtime/pipeline/recovery.hpp"
#include "runtime/redis/abi_history.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "runtime/redis/journal.hpp"
#include "runtime/redis/leader_filter.hpp"
#include "runtime/redis/round_trip.hpp"

namespace windlass::actors {

writer_session::writer_session(const config::settings& settings, redis::lease lease, model::node_progress node,
                               redis::group_tracker& groups)
    : settings_{settings},
      lease_{std::move(lease)},
      groups_{groups},
      standby_monitor_{std::in_place, settings.ship.urls, lease_.keys.chain_id, settings.ship.timeout, node} {}

model::stored_index writer_session::open_index(model::index_identity identity) {
  identity_ = std::move(identity);
  lease_.filter = redis::describe_filter(identity_);
  redis_.emplace(settings_.redis, cancellation_);
  auto stored = read_index();
  if (!stored.adoption || parser2::wait_until_idle(*redis_, lease_.keys, *cancellation_)) return stored;
  stored = read_index();  // The writer can be another windlass process that has just taken over.
  if (stored.adoption) throw redis::make_rival_writer_error(lease_.keys);
  return stored;
}

void writer_session::check_leader_filter() {
  redis::check_leader_filter(*redis_, lease_, *cancellation_);
}

model::lease_attempt writer_session::acquire_lease() {
  auto other_holder = lease_.acquire(*redis_);
  return {
      .other_holder = std::move(other_holder), .was_already_owned = lease_.was_already_owned, .fence = lease_.fence};
}

model::stored_index writer_session::read_index() {
  auto stored = parser2::read_index(*redis_, lease_.keys, identity_);
  pipeline::check_identity(identity_, stored, lease_.keys.chain_id);
  last_checkpoint_ = stored.checkpoint;
  return stored;
}

std::optional<model::checkpoint_record> writer_session::poll_as_standby(
    const std::optional<model::journal_note>& note) {
  constexpr milliseconds advertise_interval{200};
  const auto progress = standby_monitor_->poll_progress(last_checkpoint_);
  if (note) write_journal(*note);
  if (steady::now() >= last_advertised_time_ + advertise_interval) {
    redis::write_standby(*redis_, lease_.keys, {.holder = lease_.holder, .progress = progress});
    last_advertised_time_ = steady::now();
  }
  groups_.refresh_groups(*redis_, lease_.keys);
  last_checkpoint_ = redis::read_checkpoint(*redis_, lease_.keys);
  return last_checkpoint_;
}

void writer_session::preempt_leader(const model::journal_note& note) {
  write_journal(note);
  lease_.preempt(*redis_);
}

model::recovered_index writer_session::apply_plan(model::recovery_plan plan) {
  if (plan.failure) {
    redis::write_journal(*redis_, lease_.keys, lease_.holder, plan.get_decision());  // The Supervisor logs it.
    throw operation_error{*plan.failure};
  }
  write_journal(plan.get_decision());
  for (const auto& note : plan.notes) write_journal(note);
  if (plan.is_loss_possible) groups_.restore_groups(*redis_, lease_.keys);
  auto abis = redis::load_abis(*redis_, lease_.keys, plan);
  plan.start.abis = std::move(abis.observed);
  writer_.emplace(*redis_, lease_);
  return {.plan = std::make_shared<const model::recovery_plan>(std::move(plan)),
          .fetched_abis = std::move(abis.fetched),
          .redis_round_trip_time = redis::measure_round_trip_time(*redis_, lease_.keys)};
}

void writer_session::send_commit(const model::commit& commit, commit_observer observer) {
  const auto start_time = steady::now();
  writer_.value().queue_commit(commit);
  complete_commit();
  writer_->check_guard();
  observer.on_sent();
  writer_->execute_commit();
  on_commit_completed_ = std::bind_front(std::move(observer.on_completed), start_time);
}

void writer_session::complete_commit() {
  writer_.value().wait_for_result();
  if (on_commit_completed_) on_commit_completed_();
  on_commit_completed_ = nullptr;
}

void writer_session::close() {
  on_commit_completed_ = nullptr;
  writer_.reset();
  redis_.reset();
  standby_monitor_.reset();
}

void writer_session::write_journal(const model::journal_note& note) {
  log::channel{"checkpointer"}.info({"journal_entry", note.kind}, "{}: {}", note.kind, note.reason);
  redis::write_journal(*redis_, lease_.keys, lease_.holder, note);
}

}  // namespace windlass::actors
