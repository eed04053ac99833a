#define CAF_SUITE epoch_controller
#include "runtime/pipeline/epoch_controller.hpp"

#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;
using controller = pipeline::epoch_controller;
using enum model::election_outcome;

namespace {

struct controller_fixture : action_recorder {
  controller_fixture() { record_actions(state_machine.start_epoch()); }

  static std::string describe_action(const controller::connect_to_node& action) {
    return fmt::format("connect {}", action.node_index);
  }
  static std::string describe_action(const controller::open_index&) { return "open"; }
  static std::string describe_action(const controller::probe_position&) { return "probe"; }
  static std::string describe_action(const controller::recover_index&) { return "recover"; }
  static std::string describe_action(const controller::start_pipeline&) { return "start"; }
  static std::string describe_action(const controller::disconnect_from_node&) { return "disconnect"; }
  static std::string describe_action(const controller::abort_epoch&) { return "abort"; }
  static std::string describe_action(const controller::schedule_retry& retry) {
    return fmt::format("retry in {}", retry.delay.count());
  }
  static std::string describe_action(const controller::shut_down& shutdown) {
    return "exit " + describe_result(shutdown.result);
  }
  static std::string describe_action(const controller::report_standby& standby) {
    return "standby of " + standby.leader;
  }

  void connect_node(char chain = 'a') {
    record_actions(state_machine.on_node_connected(state_machine.get_epoch(), {.chain_id = {chain}}));
  }
  void report_election(model::election_outcome outcome) {
    record_actions(
        state_machine.on_election_result(state_machine.get_epoch(), {.outcome = outcome, .leader = "other"}));
  }
  void start_indexing() {
    connect_node();
    report_election(leader);
    record_actions(state_machine.on_position_probed(state_machine.get_epoch(), {}));
    record_actions(state_machine.on_index_recovered(state_machine.get_epoch(), {}));
  }
  void commit_block(std::uint32_t block_num) {
    record_actions(state_machine.on_commit_completed(state_machine.get_epoch(), {.block = make_position(block_num)}));
  }
  void fail_epoch(error_kind kind) {
    record_actions(state_machine.on_epoch_failed(state_machine.get_epoch(), make_failure(kind).error()));
  }
  void fire_retry_timer() { record_actions(state_machine.on_retry_timer(state_machine.get_epoch())); }
  /// Fails the epoch and fires the retry timer. Records only the last action of the failure: the retry or the exit.
  void fail_and_retry(error_kind kind) {
    const auto actions = state_machine.on_epoch_failed(state_machine.get_epoch(), make_failure(kind).error());
    record_actions(controller::action_list{actions.back()});
    if (state_machine.get_phase() != model::phase::stopping)
      std::ignore = state_machine.on_retry_timer(state_machine.get_epoch());
  }

  controller state_machine{
      {.reconnect = {.delay_seconds = {1, 2}, .max_attempts = 3}, .node_count = 2, .stop_after = 100}};
};

}  // namespace

CAF_TEST(startup runs its steps in order) {
  check_scenarios<controller_fixture>({
      {"leader", [](controller_fixture& fixture) { fixture.start_indexing(); },
       "abort, connect 0, open, probe, recover, start"},
      {"a standby disconnects once, and starts a new epoch when promoted",
       [](controller_fixture& fixture) {
         fixture.connect_node();
         fixture.report_election(standby);
         fixture.report_election(standby);
         fixture.report_election(promoted);
       },
       "abort, connect 0, open, disconnect, standby of other, standby of other, abort, connect 0"},
      {"a range that is already committed",
       [](controller_fixture& fixture) {
         fixture.connect_node();
         fixture.report_election(range_completed);
       },
       "abort, connect 0, open, abort, exit success"},
      {"a later node must be on the chain that Redis accepted",
       [](controller_fixture& fixture) {
         fixture.start_indexing();
         fixture.fail_epoch(error_kind::redis_unreachable);
         fixture.fire_retry_timer();
         fixture.trace.clear();
         fixture.connect_node('b');
         fixture.fire_retry_timer();
         fixture.connect_node('b');
       },
       "abort, retry in 0, abort, connect 1, abort, exit wrong-chain"},
      {"results of an aborted epoch are dropped",
       [](controller_fixture& fixture) {
         const auto epoch = fixture.state_machine.get_epoch();
         fixture.fail_epoch(error_kind::node_stalled);
         fixture.record_actions(fixture.state_machine.on_node_connected(epoch, {}));
         fixture.record_actions(fixture.state_machine.on_election_result(epoch, {}));
         fixture.record_actions(fixture.state_machine.on_position_probed(epoch, {}));
         fixture.record_actions(fixture.state_machine.on_index_recovered(epoch, {}));
         fixture.record_actions(fixture.state_machine.on_commit_completed(epoch, {.block = make_position(100)}));
         fixture.record_actions(fixture.state_machine.on_epoch_failed(epoch, {}));
         fixture.record_actions(fixture.state_machine.on_retry_timer(epoch));
       },
       "abort, connect 0, abort, retry in 0"},
  });
}

CAF_TEST(a failure leads to a retry or to an exit) {
  check_scenarios<controller_fixture>({
      {"the attempts are limited",
       [](controller_fixture& fixture) {
         for (int i = 0; i < 3; ++i) fixture.fail_and_retry(error_kind::redis_unreachable);
       },
       "abort, connect 0, retry in 1000, retry in 2000, exit redis-unreachable"},
      {"a fatal error", [](controller_fixture& fixture) { fixture.fail_epoch(error_kind::redis_auth); },
       "abort, connect 0, abort, exit redis-auth"},
      {"only the first loss of the lease is retried immediately",
       [](controller_fixture& fixture) {
         fixture.fail_and_retry(error_kind::lease_lost);
         fixture.fail_and_retry(error_kind::lease_lost);
       },
       "abort, connect 0, retry in 0, retry in 1000"},
      {"a commit resets the backoff",
       [](controller_fixture& fixture) {
         fixture.fail_and_retry(error_kind::redis_unreachable);
         fixture.start_indexing();
         fixture.trace.clear();
         fixture.commit_block(99);
         fixture.fail_and_retry(error_kind::redis_unreachable);
       },
       "retry in 1000"},
      {"catching up resets the backoff only while indexing",
       [](controller_fixture& fixture) {
         fixture.fail_and_retry(error_kind::redis_unreachable);
         CAF_CHECK(!fixture.state_machine.on_caught_up());
         fixture.start_indexing();
         fixture.trace.clear();
         CAF_CHECK(fixture.state_machine.on_caught_up());
         fixture.fail_and_retry(error_kind::redis_unreachable);
       },
       "retry in 1000"},
      {"the commit of stop.after exits once",
       [](controller_fixture& fixture) {
         fixture.start_indexing();
         fixture.trace.clear();
         fixture.commit_block(100);
         fixture.fail_epoch(error_kind::node_stalled);
         fixture.record_actions(fixture.state_machine.on_stop_requested(make_failure(error_kind::interrupted)));
       },
       "abort, exit success"},
  });
}

CAF_TEST(no node is usable after all nodes have failed until a connection succeeds) {
  controller_fixture fixture;
  fixture.fail_and_retry(error_kind::node_unreachable);
  CAF_CHECK(!fixture.state_machine.has_no_usable_node());
  fixture.fail_and_retry(error_kind::node_unreachable);
  CAF_CHECK(fixture.state_machine.has_no_usable_node());
  fixture.connect_node();
  CAF_CHECK(!fixture.state_machine.has_no_usable_node());
  fixture.fail_and_retry(error_kind::redis_unreachable);
  CAF_CHECK(!fixture.state_machine.has_no_usable_node());
}
