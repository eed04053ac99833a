#define CAF_SUITE leader_election
#include "runtime/pipeline/leader_election.hpp"

#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;
using election = pipeline::leader_election;

namespace {

model::checkpoint_record make_checkpoint(std::uint32_t block_num, std::string index_id = "first") {
  return {.redis_history_id = "before",
          .index_id = std::move(index_id),
          .first_block = block_num,
          .block = make_position(block_num),
          .commit_count = 1};
}

struct election_fixture : action_recorder {
  static std::string describe_action(const election::open_index&) { return "open"; }
  static std::string describe_action(const election::check_leader_filter&) { return "check filter"; }
  static std::string describe_action(const election::acquire_lease&) { return "acquire"; }
  static std::string describe_action(const election::read_index&) { return "read"; }
  static std::string describe_action(const election::poll_as_standby& poll) {
    return poll.note ? "journal and poll" : "poll";
  }
  static std::string describe_action(const election::preempt_leader&) { return "preempt"; }
  static std::string describe_action(const election::apply_plan& action) {
    return fmt::format("{} {} a loss", get_step_name(action.plan.action),
                       action.plan.is_loss_possible ? "after" : "without");
  }
  static std::string describe_action(const election::renew_lease& action) { return "renew " + action.lease.fence; }
  static std::string describe_action(const election::reacquire_lease&) { return "reacquire"; }
  static std::string describe_action(const election::publish_status& action) {
    return "publish " + action.status.state;
  }
  static std::string describe_action(const election::hand_over_lease& action) {
    return "hand over to " + action.standby.holder;
  }
  static std::string describe_action(const election::schedule_poll&) { return "wait"; }
  static std::string describe_action(const election::report_election& report) {
    return std::array{"leader", "standby", "promoted", "completed"}.at(std::to_underlying(report.result.outcome));
  }
  static std::string describe_action(const election::report_lease_lost& report) {
    return fmt::format("lost in {}", report.epoch);
  }
  static std::string describe_action(const election::report_standby_found& report) {
    return "found " + report.standby.holder;
  }

  void open_index() {
    ++epoch;
    record_actions(state_machine.on_open_requested(epoch, {}));
    record_actions(state_machine.on_index_read(epoch, stored));
  }
  void acquire_lease(bool was_held = false) {
    record_actions(state_machine.on_filter_checked(epoch));
    record_actions(state_machine.on_lease_attempt(epoch, {{.was_already_owned = was_held, .fence = "fence"}}));
    record_actions(state_machine.on_index_read(epoch, stored));
  }
  void poll_as_standby(const model::checkpoint_record& checkpoint) {
    record_actions(state_machine.on_lease_attempt(epoch, {{.other_holder = "other"}}));
    record_actions(state_machine.on_standby_polled(epoch, checkpoint));
  }
  /// Acquires the lease, commits block 10, and clears the trace.
  void become_leader() {
    open_index();
    acquire_lease();
    stored = {.redis_history_id = "before", .checkpoint = make_checkpoint(10), .blocks = {make_position(10)}};
    state_machine.on_commit_sent(*stored.checkpoint, state_machine.get_term());
    state_machine.on_commit_completed(*stored.checkpoint);
    trace.clear();
  }
  /// Starts an epoch after a Redis restart, and records only the recovery plan.
  void recover_after_redis_restart(bool was_held) {
    const auto earlier_trace = trace;
    stored.redis_history_id = "after";
    open_index();
    acquire_lease(was_held);
    trace = earlier_trace;
    const model::node_status node{.head = make_position(10), .traces = {1, 11}, .deltas = {1, 11}};
    record_actions(state_machine.on_recovery_requested(epoch, {.status = node}, 0, "new"));
  }
  void complete_renewal(bool has_no_usable_node) {
    record_actions(
        state_machine.on_heartbeat({.status = {.state = "backoff"}, .has_no_usable_node = has_no_usable_node}));
    record_actions(state_machine.on_lease_renewed(true));
  }

  election state_machine{{.identity = {.range = {.stop_after = 100}}, .holder = "self"}};
  model::epoch_number epoch = 0;
  model::stored_index stored;
};

}  // namespace

CAF_TEST(a process becomes the leader or a standby) {
  check_scenarios<election_fixture>({
      {"the index is read again after the lease is acquired",
       [](election_fixture& fixture) {
         fixture.open_index();
         fixture.acquire_lease();
       },
       "open, check filter, acquire, read, leader"},
      {"a standby journals once, and is promoted",
       [](election_fixture& fixture) {
         fixture.open_index();
         fixture.poll_as_standby(make_checkpoint(10));
         fixture.poll_as_standby(make_checkpoint(10));
         fixture.record_actions(fixture.state_machine.on_poll_timer(fixture.epoch));
         fixture.acquire_lease();
       },
       "open, check filter, journal and poll, standby, wait, poll, standby, wait, check filter, acquire, read, "
       "promoted"},
      {"a completed range needs no lease",
       [](election_fixture& fixture) {
         fixture.stored.checkpoint = make_checkpoint(100);
         fixture.open_index();
       },
       "open, completed"},
      {"a range is not completed if its stream was deleted",
       [](election_fixture& fixture) {
         fixture.stored = {.checkpoint = make_checkpoint(100), .stream_entry_count = 0};
         fixture.stored.checkpoint->stream_entry_count = 5;
         fixture.open_index();
       },
       "open, check filter"},
      {"an adopted stream can complete the range",
       [](election_fixture& fixture) {
         fixture.stored.adoption = {.published_branch = {.blocks = {make_position(100)}}};
         fixture.open_index();
       },
       "open, completed"},
      {"a standby stops when the leader completes the range",
       [](election_fixture& fixture) {
         fixture.open_index();
         fixture.poll_as_standby(make_checkpoint(100));
         fixture.record_actions(fixture.state_machine.on_poll_timer(fixture.epoch));
       },
       "open, check filter, journal and poll, standby, wait, completed"},
      {"a leader that replaces the remembered index is preempted once",
       [](election_fixture& fixture) {
         fixture.open_index();
         fixture.poll_as_standby(make_checkpoint(10));
         fixture.trace.clear();
         fixture.poll_as_standby(make_checkpoint(20, "second"));
         fixture.poll_as_standby(make_checkpoint(20, "second"));
       },
       "poll, preempt, standby, wait, poll, standby, wait"},
      {"results of an aborted epoch are dropped",
       [](election_fixture& fixture) {
         fixture.open_index();
         fixture.state_machine.on_epoch_aborted();
         fixture.acquire_lease();
         fixture.poll_as_standby(make_checkpoint(10));
       },
       "open, check filter"},
  });
}

CAF_TEST(only an uninterrupted lease term proves that a restart of Redis lost nothing) {
  check_scenarios<election_fixture>({
      {"the lease was held throughout",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.recover_after_redis_restart(true);
       },
       "resume without a loss"},
      {"the lease had expired",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.recover_after_redis_restart(false);
       },
       "resume after a loss"},
      {"an attempt had an unknown outcome",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.record_actions(fixture.state_machine.on_lease_attempt(0, std::nullopt));
         fixture.recover_after_redis_restart(true);
       },
       "resume after a loss"},
      {"a renewal reacquired the lease",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.record_actions(fixture.state_machine.on_renewal_timer());
         fixture.record_actions(fixture.state_machine.on_lease_renewed(false));
         fixture.recover_after_redis_restart(true);
       },
       "renew fence, reacquire, resume after a loss"},
      {"a handover was attempted",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.complete_renewal(true);
         fixture.record_actions(fixture.state_machine.on_status_published({{.holder = "other"}}));
         fixture.recover_after_redis_restart(true);
       },
       "renew fence, publish backoff, hand over to other, resume after a loss"},
      {"a standby remembers an index that Redis has lost",
       [](election_fixture& fixture) {
         fixture.open_index();
         fixture.poll_as_standby(make_checkpoint(10));
         fixture.trace.clear();
         fixture.recover_after_redis_restart(false);
       },
       "backfill after a loss"},
  });
}

CAF_TEST(the lease is renewed by one request at a time) {
  check_scenarios<election_fixture>({
      {"there is nothing to renew before the lease is acquired",
       [](election_fixture& fixture) { fixture.record_actions(fixture.state_machine.on_renewal_timer()); }, ""},
      {"one further renewal is queued",
       [](election_fixture& fixture) {
         fixture.become_leader();
         for (int i = 0; i < 3; ++i) fixture.record_actions(fixture.state_machine.on_renewal_timer());
         fixture.record_actions(fixture.state_machine.on_renewal_failed());
         fixture.record_actions(fixture.state_machine.on_renewal_failed());
       },
       "renew fence, renew fence"},
      {"another process has the lease",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.state_machine.on_epoch_aborted();
         fixture.record_actions(fixture.state_machine.on_renewal_timer());
         fixture.record_actions(fixture.state_machine.on_lease_renewed(false));
         fixture.record_actions(fixture.state_machine.on_lease_reacquired(false));
       },
       "renew fence, reacquire, lost in 1"},
      {"a leader with a usable node keeps the lease",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.complete_renewal(false);
         fixture.record_actions(fixture.state_machine.on_status_published({{.holder = "other"}}));
       },
       "renew fence, publish backoff, found other"},
      {"a lease that cannot be handed over is left to expire",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.complete_renewal(true);
         fixture.record_actions(fixture.state_machine.on_status_published({{.holder = "other"}}));
         fixture.record_actions(fixture.state_machine.on_handover_finished({.holder = "other"}, false));
         fixture.record_actions(fixture.state_machine.on_renewal_timer());
       },
       "renew fence, publish backoff, hand over to other, found other"},
      {"its own standby record is ignored",
       [](election_fixture& fixture) {
         fixture.become_leader();
         fixture.complete_renewal(true);
         fixture.record_actions(fixture.state_machine.on_status_published({{.holder = "self"}}));
       },
       "renew fence, publish backoff"},
  });
}

CAF_TEST(shutdown writes a status and a journal entry only if the process has been the leader) {
  const auto error = make_failure(error_kind::invalid_config);
  election_fixture fixture;
  CAF_CHECK(!fixture.state_machine.on_shutdown(error));
  fixture.open_index();
  auto release = fixture.state_machine.on_shutdown(error).value();
  CAF_CHECK(!release.final_status && !release.note);
  fixture.become_leader();
  release = fixture.state_machine.on_shutdown(error).value();
  CAF_CHECK_EQUAL(release.final_status.value().state, "stopped");
  CAF_CHECK(release.final_status->error == error_kind::invalid_config);
  CAF_CHECK_EQUAL(release.note.value().kind, "exit");
}
