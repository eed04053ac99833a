// Tests that a dead letter is replayed only while its block is on the canonical branch.
#define CAF_SUITE client_replays
#include "runtime/redis/checkpoint.hpp"
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct replay_fixture : client_fixture {
  replay_fixture() { set_indexed_range(1, 9); }

  run_result run_replay(const string_list& extra_arguments = {"--all"}) const {
    string_list arguments{"replay-dead-letter", "--sub-id", "a"};
    arguments.append_range(extra_arguments);
    return run_command(arguments);
  }

  /// Adds a dead letter without `validAt`, as release 0.1.0 and parser2 store it.
  void add_legacy_dead_letter(const std::string& id, std::uint32_t block_num, std::string_view extra_fields = "") {
    redis.call({"XADD", keys.get_dead_letters_key("a"), "*", "data", make_action_event(id, block_num, extra_fields)});
  }
  std::int64_t count_dead_letters() { return get_stream_length(keys.get_dead_letters_key("a")); }
};

}  // namespace

CAF_TEST(only the events above a later fork are orphaned even when the fork has been trimmed) {
  replay_fixture fixture;
  fixture.add_actions({"kept"}, 4);
  fixture.add_actions({"orphaned"}, 5);
  fixture.add_fork(4);
  const auto last_id = fixture.add_entry(make_action_event("replacement", 5));
  fail_all_events(fixture, "a");
  fixture.trim_through(last_id);
  CHECK_COMMAND_FAILED(fixture.run_replay({"--event-id", "orphaned"}), "--discard-orphaned");
  CHECK_COMMAND_FAILED(fixture.run_replay({"--all", "--allow-unverified"}), "1", "--discard-orphaned");
  const auto output = fixture.run_command({"subscribe", "--sub-id", "a", "--no-follow"}).out;
  CAF_CHECK_EQUAL(parse_event_ids(output), (string_list{"kept", "replacement"}));
  CAF_CHECK_EQUAL(get_value_at_pointer(split_lines(output).at(0), "/replayed"), "true");
  CAF_CHECK_EQUAL(fixture.count_dead_letters(), 1);
  CAF_CHECK_EQUAL(fixture.run_replay({"--all", "--discard-orphaned"}).status, 0);
  CAF_CHECK_EQUAL(fixture.count_dead_letters(), 0);
}

CAF_TEST(an event that was published again under the same id is replayed only for its last failure) {
  replay_fixture fixture;
  fixture.add_actions({"e1"}, 5);
  fixture.add_fork(2);
  fixture.add_actions({"e1"}, 5);
  fail_all_events(fixture, "a");
  CAF_CHECK_EQUAL(fixture.run_replay({"--event-id", "e1"}).status, 0);
  CHECK_COMMAND_FAILED(fixture.run_replay(), "--discard-orphaned");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{"e1"});
}

CAF_TEST(a fork between the replay and its delivery cancels the replay) {
  for (const bool uses_main_stream : {false, true}) {
    replay_fixture fixture;
    fixture.add_actions({"kept"}, 4);
    fixture.add_actions({"orphaned"}, 5);
    fail_all_events(fixture, "a");
    CAF_CHECK_EQUAL(
        fixture.run_replay(uses_main_stream ? string_list{"--all", "--through-main-stream"} : string_list{"--all"})
            .status,
        0);
    fixture.add_fork(4);
    const auto result = fixture.run_command({"subscribe", "--sub-id", "a", "--no-follow"});
    CAF_CHECK_EQUAL(result.status, 0);
    CAF_CHECK_EQUAL(parse_event_ids(result.out), (string_list{"kept", "fork"}));
    CAF_CHECK_EQUAL(count_log_events(result.err, "replay_rejected"), 1U);
    CHECK_COMMAND_FAILED(fixture.run_replay(), "--discard-orphaned");
  }
}

CAF_TEST(a dead letter without a position is verified against the stream) {
  for (const bool is_from_parser2 : {false, true}) {
    replay_fixture fixture;
    if (is_from_parser2) fixture.redis.call({"DEL", fixture.keys.checkpoint});
    fixture.add_actions({"kept"}, 4);
    fixture.add_actions({"orphaned"}, 5);
    fixture.add_fork(4);
    if (is_from_parser2) fixture.redis.call({"DEL", fixture.keys.forks});
    fixture.add_actions({"replacement"}, 5);
    fixture.drain_subscription("a");
    // The consumer was lagging, so the dead letters are newer than the fork.
    fixture.add_legacy_dead_letter("kept", 4);
    fixture.add_legacy_dead_letter("orphaned", 5);
    fixture.add_legacy_dead_letter("replacement", 5);
    CHECK_COMMAND_FAILED(fixture.run_replay(), "1", "--discard-orphaned");
    CAF_CHECK_EQUAL(fixture.drain_subscription("a"), (string_list{"kept", "replacement"}));
  }
}

CAF_TEST(a dead letter without a position requires allow unverified when its block has been trimmed) {
  replay_fixture fixture;
  fixture.add_fork(4);
  const auto last_id = fixture.add_entry(make_action_event("e9", 9));
  fixture.drain_subscription("a");
  fixture.trim_through(last_id);
  fixture.redis.call({"ZADD", fixture.keys.blocks, "8", "8:aa"});
  fixture.add_legacy_dead_letter("below the fork", 4);
  fixture.add_legacy_dead_letter("unknown", 5, R"(,"block_time":"2020-01-01T00:00:00.500")");
  fixture.add_legacy_dead_letter("after the fork", 6, R"(,"block_time":"2200-01-01T00:00:00.500")");
  fixture.add_legacy_dead_letter("listed", 8, R"(,"block_id":"aa")");
  fixture.add_legacy_dead_letter("orphaned", 8, R"(,"block_id":"bb")");
  CHECK_COMMAND_FAILED(fixture.run_replay(), "1", "--allow-unverified");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), (string_list{"below the fork", "after the fork", "listed"}));
  CAF_CHECK_EQUAL(fixture.run_replay({"--event-id", "unknown", "--allow-unverified"}).status, 0);
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{"unknown"});
}

CAF_TEST(a dead letter from before a takeover can be replayed with allow unverified) {
  replay_fixture fixture;
  fixture.add_actions({"e1"}, 5);
  fail_all_events(fixture, "a");
  fixture.redis.get_connection().call(
      redis::make_checkpoint_command(fixture.keys.checkpoint, {.first_block = 7, .is_adopted = true}));
  const auto consume_and_trim = [&](std::uint32_t block_num) {
    const auto id = fixture.add_entry(make_action_event("e", block_num));
    fixture.redis.call({"XGROUP", "SETID", fixture.keys.stream, "a", id});
    fixture.trim_through(id);
  };
  consume_and_trim(7);
  CHECK_COMMAND_FAILED(fixture.run_replay(), "--allow-unverified");
  CAF_CHECK_EQUAL(fixture.run_replay({"--all", "--allow-unverified"}).status, 0);
  consume_and_trim(8);
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{"e1"});
}
