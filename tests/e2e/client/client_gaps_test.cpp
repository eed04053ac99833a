// Tests the detection of entries that are removed before they are read, and the start position of new subscriptions.
#define CAF_SUITE client_gaps
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// Adds the event `e<block>` in each block, and returns the entry ids.
string_list add_blocks(client_fixture& fixture, std::uint32_t first_block, std::uint32_t last_block) {
  string_list entry_ids;
  for (auto block = first_block; block <= last_block; ++block)
    entry_ids.push_back(
        fixture.add_entry(make_action_event(fmt::format("e{}", block), block, R"(,"last_in_block":true)")));
  return entry_ids;
}

run_result run_subscribe(const client_fixture& fixture, const std::string& id,
                         const string_list& extra_arguments = {}) {
  string_list arguments{"subscribe", "--no-follow", "--sub-id", id};
  arguments.append_range(extra_arguments);
  return fixture.run_command(arguments);
}

void reset_subscription(const client_fixture& fixture, const std::string& id, const std::string& block) {
  CAF_REQUIRE_EQUAL(fixture.run_command({"reset-subscription", "--sub-id", id, "--to-block", block}).status, 0);
}

void wait_until_idle(client_fixture& fixture) {
  CAF_REQUIRE(
      wait_until([&] { return fixture.redis.get_connection().read_info("clients")["blocked_clients"] == "1"; }));
}

/// Reads and acknowledges one entry with plain Redis commands, like a third-party client.
void consume_with_plain_client(client_fixture& fixture, const std::string& group) {
  const auto page =
      fixture.redis.call({"XREADGROUP", "GROUP", group, "primary", "COUNT", "1", "STREAMS", fixture.keys.stream, ">"});
  fixture.redis.call({"XACK", fixture.keys.stream, group, page[0][1][0][0].text});
}

}  // namespace

CAF_TEST(trimming unread entries during a run is an error until the subscription is reset) {
  client_fixture fixture;
  add_blocks(fixture, 1, 100);
  {
    handler_blocker blocker;
    const background_consumer consumer{fixture, make_drain_options("a"), blocker.make_handler("e1")};
    CAF_REQUIRE(blocker.wait_until_blocked());
    fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "5"});
    blocker.release();
    CHECK_FACTS(consumer.wait_for_error(), "96", "reset-subscription");
    CAF_CHECK(!std::ranges::contains(consumer.get_handled_ids(), "e96"));
  }
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
  CHECK_COMMAND_FAILED(run_subscribe(fixture, "a"), "reset-subscription");
  reset_subscription(fixture, "a", "oldest");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), make_event_ids(96, 100));
}

CAF_TEST(an entry removed while the consumer is stopped is an error at any group position) {
  for (const bool is_at_end : {false, true}) {
    for (const bool uses_xdel : {false, true}) {
      client_fixture fixture;
      auto entry_ids = add_blocks(fixture, 1, 3);
      fixture.drain_subscription("a");
      if (is_at_end) reset_subscription(fixture, "a", "latest");
      entry_ids.append_range(add_blocks(fixture, 4, 6));
      if (!is_at_end) reset_subscription(fixture, "a", "4");
      fixture.trim_through(entry_ids[2]);
      if (uses_xdel)
        fixture.redis.call({"XDEL", fixture.keys.stream, entry_ids[4]});
      else
        fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "2"});
      const auto result = run_subscribe(fixture, "a");
      CHECK_COMMAND_FAILED(result, entry_ids[2], "reset-subscription");
      CAF_CHECK_EQUAL(result.out, "");
      reset_subscription(fixture, "a", "oldest");
      CAF_CHECK_EQUAL(fixture.drain_subscription("a"), (string_list{uses_xdel ? "e4" : "e5", "e6"}));
    }
  }
}

CAF_TEST(a trim of every unread entry is an error) {
  client_fixture fixture;
  fixture.drain_subscription("a");
  add_blocks(fixture, 1, 3);
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "0"});
  CHECK_COMMAND_FAILED(run_subscribe(fixture, "a"), "reset-subscription");
}

CAF_TEST(a deleted pending entry is an error and does not become a dead letter) {
  client_fixture fixture;
  const auto entry_ids = add_blocks(fixture, 1, 3);
  fixture.redis.call({"XGROUP", "CREATE", fixture.keys.stream, "a", "0"});
  fixture.redis.call({"XREADGROUP", "GROUP", "a", "primary", "STREAMS", fixture.keys.stream, ">"});
  fixture.redis.call({"XDEL", fixture.keys.stream, entry_ids[1]});
  const auto result = run_subscribe(fixture, "a");
  CHECK_COMMAND_FAILED(result, "pending", entry_ids[1]);
  CAF_CHECK_EQUAL(parse_event_ids(result.out), string_list{"e1"});
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.get_dead_letters_key("a")), 0);
  reset_subscription(fixture, "a", "3");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{"e3"});
}

CAF_TEST(removing acknowledged entries is not a gap regardless of entries_read) {
  client_fixture fixture;
  auto entry_ids = add_blocks(fixture, 1, 4);
  fixture.drain_subscription("a");
  const auto check_delivery_continues = [&](std::uint32_t block) {
    // Before Redis 7.4, a restart from the AOF leaves `entries-read` too low.
    fixture.redis.call({"XGROUP", "SETID", fixture.keys.stream, "a", entry_ids.back(), "ENTRIESREAD", "1"});
    entry_ids.append_range(add_blocks(fixture, block, block));
    const auto result = run_subscribe(fixture, "a");
    CAF_CHECK_EQUAL(result.err, "");
    CAF_CHECK_EQUAL(parse_event_ids(result.out), string_list{fmt::format("e{}", block)});
  };
  fixture.trim_through(entry_ids.back(), entry_ids[1]);
  check_delivery_continues(5);
  fixture.trim_through(entry_ids.back());
  check_delivery_continues(6);
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "0"});
  check_delivery_continues(7);
}

CAF_TEST(a position that another client reached is verified as far as Redis allows) {
  for (const int remaining_count : {3, 1}) {
    client_fixture fixture;
    fixture.drain_subscription("a");
    const auto entry_ids = add_blocks(fixture, 1, 5);
    consume_with_plain_client(fixture, "a");
    fixture.trim_through(entry_ids[0]);
    consume_with_plain_client(fixture, "a");
    fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", std::to_string(remaining_count)});
    const auto result = run_subscribe(fixture, "a");
    CAF_CHECK_EQUAL(result.status, remaining_count == 3 ? 0 : 1);
    CAF_CHECK_EQUAL(result.err.empty(), remaining_count == 3);
  }

  client_fixture fixture;
  add_blocks(fixture, 1, 5);
  fixture.redis.call({"XGROUP", "CREATE", fixture.keys.stream, "a", "0"});
  consume_with_plain_client(fixture, "a");
  fixture.redis.call(
      {"XADD", fixture.keys.stream, "MAXLEN", "1", "9999999999999-0", "data", make_action_event("e6", 6)});
  CAF_CHECK_EQUAL(count_log_events(run_subscribe(fixture, "a").err, "position_unverified"), 1U);
}

CAF_TEST(an entry that another group left pending is not the beginning of the stream) {
  client_fixture fixture;
  const auto entry_ids = add_blocks(fixture, 1, 8);
  fixture.set_indexed_range(1, 8);
  fixture.redis.call({"XGROUP", "CREATE", fixture.keys.stream, "plain", "0"});
  fixture.trim_through(entry_ids[4], entry_ids[1]);
  for (const auto& result : {run_subscribe(fixture, "a", {"--from", "oldest"}), run_subscribe(fixture, "plain"),
                             fixture.run_command({"tail", "--no-follow"})}) {
    CAF_CHECK_EQUAL(result.status, 0);
    CAF_CHECK_EQUAL(parse_event_ids(result.out), make_event_ids(6, 8));
    CHECK_FACTS(result.err, "6");
  }
  CHECK_COMMAND_FAILED(run_subscribe(fixture, "b", {"--from", "3"}), "3", "6");
  CHECK_COMMAND_FAILED(fixture.run_command({"tail", "--no-follow", "--from", "3"}), "3", "6");
  CAF_CHECK_EQUAL(fixture.drain_subscription("b", {"--from", "7"}), make_event_ids(7, 8));
}

CAF_TEST(tail reports entries that were trimmed after a pending entry) {
  client_fixture fixture;
  fixture.redis.call({"XADD", fixture.keys.stream, "5-0", "data", make_action_event("e1")});
  process tail{fixture.make_command_line({"tail", "--from", "oldest"})};
  wait_until_idle(fixture);
  tail.send_signal(SIGSTOP);
  for (const std::string id : {"5-1", "5-2"})
    fixture.redis.call({"XADD", fixture.keys.stream, id, "data", make_action_event(id)});
  fixture.trim_through("5-1", "5-0");
  // The indexer lowers this id in the same way, so that Redis still reports each group's lag.
  fixture.redis.call({"XSETID", fixture.keys.stream, "5-2", "MAXDELETEDID", "5-0"});
  tail.send_signal(SIGCONT);
  CAF_CHECK(tail.wait_for_log_event("events_missing"));
  tail.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(tail.wait_for_exit(), 1);
}

CAF_TEST(only the first subscription of a stream begins at the oldest entry by default) {
  client_fixture fixture;
  add_blocks(fixture, 1, 3);
  fixture.set_indexed_range(1, 3);
  const auto first_result = run_subscribe(fixture, "a");
  CAF_CHECK_EQUAL(parse_event_ids(first_result.out), make_event_ids(1, 3));
  CAF_CHECK_EQUAL(first_result.err, "");
  const auto second_result = run_subscribe(fixture, "b");
  CAF_CHECK_EQUAL(second_result.out, "");
  CAF_CHECK_EQUAL(count_log_events(second_result.err, "subscription_started"), 1U);
  CHECK_FACTS(get_log_messages(second_result.err, "subscription_started").at(0), "4");
}

CAF_TEST(a new index that skips blocks is an error for a running consumer and for tail) {
  for (const std::uint32_t first_block : {1U, 6U, 7U}) {
    client_fixture fixture;
    add_blocks(fixture, 1, 3);
    fixture.set_indexed_range(1, 5);
    process tail{fixture.make_command_line({"tail", "--from", "oldest"})};
    wait_until_idle(fixture);
    const background_consumer consumer{fixture, make_drain_options("a")};
    CAF_REQUIRE(
        wait_until([&] { return fixture.redis.get_connection().read_info("clients")["blocked_clients"] == "2"; }));
    fixture.redis.call({"FLUSHALL"});
    CAF_REQUIRE(wait_until([&] { return fixture.redis.call({"EXISTS", fixture.keys.stream}).number == 1; }));
    fixture.set_indexed_range(first_block, 8);
    add_blocks(fixture, 8, 8);
    CAF_REQUIRE(tail.wait_for_output("e8"));
    tail.send_signal(SIGTERM);
    CAF_CHECK_EQUAL(tail.wait_for_exit(), first_block == 7 ? 1 : 0);
    CAF_CHECK_EQUAL(get_log_messages(tail.get_stderr(), "events_missing").size(), first_block == 7 ? 1U : 0U);
    if (first_block != 7) {
      CAF_CHECK_EQUAL(consumer.wait_for_event("e8"), (string_list{"e1", "e2", "e3", "e8"}));
      continue;
    }
    CHECK_FACTS(consumer.wait_for_error(), "6", "7", "reset-subscription");
    CHECK_COMMAND_FAILED(run_subscribe(fixture, "a"), "6", "7", "reset-subscription");
    reset_subscription(fixture, "a", "oldest");
    CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{"e8"});
  }
}

CAF_TEST(a lost group reads a new stream from its beginning or reports that it was trimmed) {
  for (const bool is_trimmed : {false, true}) {
    client_fixture fixture;
    fixture.redis.call({"XADD", fixture.keys.stream, "100-0", "data", make_action_event("e1")});
    handler_blocker blocker;
    const background_consumer consumer{fixture, make_drain_options("a"), blocker.make_handler("e1")};
    CAF_REQUIRE(blocker.wait_until_blocked());
    fixture.redis.call({"DEL", fixture.keys.stream});
    // The clock of the new Redis is behind, so its ids begin below the consumer's position.
    for (const std::string id : {"50-0", "150-0", "200-0"})
      fixture.redis.call({"XADD", fixture.keys.stream, id, "data", make_action_event(id)});
    if (is_trimmed) fixture.trim_through("150-0");
    blocker.release();
    if (is_trimmed)
      CHECK_FACTS(consumer.wait_for_error(), "reset-subscription");
    else
      CAF_CHECK_EQUAL(consumer.wait_for_event("200-0"), (string_list{"e1", "50-0", "150-0", "200-0"}));
  }
}

CAF_TEST(a stream deleted while the consumer is stopped is read from its beginning) {
  client_fixture fixture;
  add_blocks(fixture, 1, 2);
  fixture.drain_subscription("a", {"--from", "latest"});
  fixture.redis.call({"DEL", fixture.keys.stream});
  fixture.add_fork(0);
  add_blocks(fixture, 1, 2);
  CAF_CHECK_EQUAL(fixture.drain_subscription("a", {"--from", "latest"}), (string_list{"fork", "e1", "e2"}));
}

CAF_TEST(an unreadable fork is an error and does not become a dead letter) {
  client_fixture fixture;
  const auto entry_id = fixture.add_entry(R"({"kind":"fork","forked_from_block":)");
  CHECK_COMMAND_FAILED(run_subscribe(fixture, "a"), "fork", entry_id, "JSON");
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 1);
}

CAF_TEST(a subscription whose stream was deleted and trimmed reports a gap regardless of its start point) {
  client_fixture fixture;
  add_blocks(fixture, 1, 2);
  fixture.drain_subscription("a", {"--from", "oldest"});
  fixture.redis.call({"DEL", fixture.keys.stream});
  const auto min_entry_id = add_blocks(fixture, 1, 3).at(1);
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MINID", min_entry_id});
  CHECK_COMMAND_FAILED(run_subscribe(fixture, "a", {"--from", "oldest"}), "reset-subscription");
}

CAF_TEST(the error names a fork that was among the removed entries) {
  client_fixture fixture;
  add_blocks(fixture, 1, 5);
  fixture.drain_subscription("a");
  fixture.add_fork(3);
  add_blocks(fixture, 4, 7);
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "1"});
  CHECK_COMMAND_FAILED(run_subscribe(fixture, "a"), "fork", "3");
}

CAF_TEST(an entry that another client left pending is not applied across a fork) {
  for (const std::size_t pending_index : {0U, 1U, 2U}) {
    client_fixture fixture;
    auto entry_ids = add_blocks(fixture, 1, 2);
    entry_ids.push_back(fixture.add_fork(1));
    entry_ids.append_range(add_blocks(fixture, 2, 3));
    fixture.redis.call({"XGROUP", "CREATE", fixture.keys.stream, "a", "0"});
    fixture.redis.call({"XREADGROUP", "GROUP", "a", "primary", "STREAMS", fixture.keys.stream, ">"});
    for (const auto& id : entry_ids)
      if (id != entry_ids[pending_index]) fixture.redis.call({"XACK", fixture.keys.stream, "a", id});
    const auto result = run_subscribe(fixture, "a");
    CAF_CHECK_EQUAL(parse_event_ids(result.out), pending_index == 0 ? string_list{"e1"} : string_list{});
    CAF_CHECK_EQUAL(get_log_messages(result.err, "pending_entry_orphaned").size(), pending_index == 1 ? 1U : 0U);
    CAF_CHECK_EQUAL(result.status, pending_index == 2 ? 1 : 0);
    CAF_CHECK_EQUAL(fixture.get_pending_count("a"), pending_index == 2 ? 1 : 0);
  }
}

CAF_TEST(a fork below the start block is either skipped or delivered with its replacement blocks) {
  for (const auto* start_block : {"6", "9"}) {
    client_fixture fixture;
    add_blocks(fixture, 1, 2);
    fixture.drain_subscription("a", {"--from", start_block});
    add_blocks(fixture, 3, 5);
    fixture.add_fork(3);
    add_blocks(fixture, 4, 9);
    CAF_CHECK_EQUAL(fixture.drain_subscription("a"), *start_block == '6'
                                                         ? (string_list{"fork", "e4", "e5", "e6", "e7", "e8", "e9"})
                                                         : string_list{"e9"});
  }
}

CAF_TEST(a data filter matches a payload that was published undecoded) {
  client_fixture fixture;
  fixture.add_entry(make_action_event("other", 1, R"(,"data":{"to":"bob","decode_error":"a field"})"));
  fixture.add_entry(make_action_event("raw", 1, R"(,"data":{},"decode_error":"no ABI","raw_hex":"00")"));
  CAF_CHECK_EQUAL(fixture.drain_subscription("a", {"--filter", "kind=action,data.to=shop"}), string_list{"raw"});
}

CAF_TEST(a standby does not acquire a lock that Redis has lost while its holder handles an event) {
  client_fixture fixture;
  add_blocks(fixture, 1, 1);
  handler_blocker blocker;
  auto options = make_drain_options("a");
  options.lock_ttl = std::chrono::minutes{10};
  const background_consumer active{fixture, options, blocker.make_handler("e1")};
  CAF_REQUIRE(blocker.wait_until_blocked());
  const background_consumer standby{fixture, options};
  CAF_REQUIRE(standby.wait_for_log_facts({fixture.redis.call({"GET", fixture.keys.get_lock_key("a")}).text}));
  fixture.redis.call({"FLUSHALL"});
  add_blocks(fixture, 2, 2);
  // The standby writes its marker again only after it has decided not to take the lock.
  CAF_REQUIRE(wait_until([&] { return !fixture.redis.call({"KEYS", "*:standby:*"}).items.empty(); }));
  blocker.release();
  CAF_CHECK_EQUAL(active.wait_for_event("e2"), make_event_ids(1, 2));
  CAF_CHECK_EQUAL(standby.get_handled_ids(), string_list{});
}
