#define CAF_SUITE commit_scheduler
#include "runtime/pipeline/commit_scheduler.hpp"

#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;
using scheduler = pipeline::commit_scheduler;

namespace {

struct scheduler_fixture : action_recorder {
  scheduler_fixture() {
    state_machine.on_stream_selected();
    record_actions(state_machine.on_epoch_started(1, {.plan = std::make_shared<model::recovery_plan>()}));
  }

  std::string describe_action(const scheduler::send_commit& action) {
    commits.push_back(action.commit);
    return fmt::format("commit {}", action.commit->checkpoint.get_block_num());
  }
  static std::string describe_action(const scheduler::report_commit& action) {
    return fmt::format("credit {}", action.commit->released_credit.batch_count);
  }
  static std::string describe_action(const scheduler::poll_backlog& poll) {
    return poll.measure_bytes ? "measure" : poll.trim ? "trim" : "poll";
  }
  static std::string describe_action(const scheduler::schedule_poll& poll) {
    return fmt::format("poll in {}", poll.delay.count());
  }
  static std::string describe_action(const scheduler::report_backpressure& report) {
    return report.state == model::backpressure_state::event_limit_reached ? "paused" : "";
  }
  static std::string describe_action(const scheduler::end_epoch& end) { return "end " + describe_result(end.result); }

  /// Clears the trace, and completes the first poll with a backlog of `event_count` events.
  void complete_first_poll(std::uint64_t event_count = 0) {
    trace.clear();
    record_actions(state_machine.on_backlog_polled(1, {{.event_count = event_count, .bytes = 0}}, 0));
  }
  /// Batch `seq` contains block `seq + 1`.
  void add_batch(std::uint32_t seq, std::optional<error_kind> failure = {}) {
    record_actions(state_machine.on_batch_decoded(1, make_decoded_batch(seq, {make_block(seq + 1)}, failure), 0));
  }
  void complete_commit() {
    const auto commit = commits.front();
    commits.pop_front();
    record_actions(state_machine.on_commit_completed(1, commit, 0));
  }
  static steady::time_point make_time(int seconds) { return steady::time_point{std::chrono::seconds{seconds}}; }

  scheduler state_machine{{.backpressure = {.high_water = 20, .low_water = 10}, .trim_interval = milliseconds{60'000}},
                          {}};
  std::deque<std::shared_ptr<const model::commit>> commits;
};

}  // namespace

CAF_TEST(commits are sent in order and at most three are in flight) {
  check_scenarios<scheduler_fixture>({
      {"nothing is committed before the stream is measured",
       [](scheduler_fixture& fixture) {
         fixture.add_batch(0);
         fixture.append("measured");
         fixture.record_actions(fixture.state_machine.on_backlog_polled(1, {{.bytes = 0}}, 0));
       },
       "measure, measured, commit 1"},
      {"the batches that wait for a free slot share a commit",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         for (std::uint32_t seq = 0; seq < 5; ++seq) fixture.add_batch(seq);
         fixture.complete_commit();
       },
       "commit 1, commit 2, commit 3, credit 1, commit 5"},
      {"inputs of an aborted epoch are dropped",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         fixture.add_batch(0);
         fixture.record_actions(fixture.state_machine.on_epoch_aborted(error_kind::node_stalled, {}));
         fixture.add_batch(1);
         fixture.complete_commit();
         fixture.record_actions(fixture.state_machine.on_input_ended(1, 2, {}, 0));
       },
       "commit 1"},
  });
}

CAF_TEST(an epoch ends after its last commit) {
  check_scenarios<scheduler_fixture>({
      {"the reader fails",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         fixture.record_actions(fixture.state_machine.on_input_ended(1, 1, make_failure(error_kind::node_stalled), 0));
         fixture.add_batch(0);
         fixture.complete_commit();
       },
       "commit 1, credit 1, end node-stalled"},
      {"the reader reaches stop.after",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         fixture.add_batch(0);
         fixture.record_actions(fixture.state_machine.on_input_ended(1, 1, {}, 0));
         fixture.complete_commit();
       },
       "commit 1, credit 1, end success"},
      {"the reader succeeds after the last batch has failed",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         fixture.add_batch(0, error_kind::malformed);
         fixture.record_actions(fixture.state_machine.on_input_ended(1, 1, {}, 0));
         fixture.complete_commit();
       },
       "commit 1, credit 1, end malformed"},
  });
}

CAF_TEST(the stream is polled and trimmed) {
  check_scenarios<scheduler_fixture>({
      {"a pause is reported after the last commit, and ends at lowWater",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll(19);
         fixture.add_batch(0);
         fixture.add_batch(1);
         fixture.complete_commit();
         fixture.record_actions(fixture.state_machine.on_poll_timer({}));
         fixture.record_actions(fixture.state_machine.on_backlog_polled(
             1, {{.event_count = 10, .published_event_count = 1, .trimmed_entry_count = 10}}, 0));
       },
       "poll in 3, commit 1, credit 1, paused, trim, commit 2, poll in 2"},
      {"the interval grows while nothing is trimmed",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll(19);
         for (int i = 0; i < 2; ++i) {
           fixture.record_actions(fixture.state_machine.on_poll_timer({}));
           fixture.record_actions(fixture.state_machine.on_backlog_polled(1, {{.event_count = 19}}, 0));
         }
       },
       "poll in 3, trim, poll in 4, trim, poll in 6"},
      {"a tick trims once per interval, and never overlaps a poll",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         for (const int seconds : {59, 60, 61}) {
           fixture.record_actions(fixture.state_machine.on_tick(fixture.make_time(seconds)));
           fixture.record_actions(fixture.state_machine.on_tick(fixture.make_time(seconds)));
           fixture.record_actions(fixture.state_machine.on_backlog_polled(1, model::backlog{}, 0));
         }
       },
       "poll, trim, poll"},
      {"the stream is trimmed between epochs if Redis is out of memory",
       [](scheduler_fixture& fixture) {
         fixture.complete_first_poll();
         fixture.record_actions(fixture.state_machine.on_epoch_aborted(error_kind::redis_out_of_memory, {}));
         fixture.record_actions(
             fixture.state_machine.on_backlog_polled(0, {{.used_memory_bytes = 6, .max_memory_bytes = 10}}, 0));
         fixture.record_actions(fixture.state_machine.on_tick({}));
       },
       "trim, trim"},
  });
}
