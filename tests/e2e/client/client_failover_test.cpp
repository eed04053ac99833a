// Tests the subscription lock, standby consumers, and a Redis that restarts or reaches `maxmemory`.
#define CAF_SUITE client_failover
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

client::options make_options_starting_at_end(const std::string& id) {
  auto options = make_drain_options(id);
  options.start = client::start_point::end();
  return options;
}

bool wait_until_acknowledged(client_fixture& fixture, const std::string& group) {
  return wait_until([&] {
    bool is_acknowledged = false;
    ignore_errors([&] { is_acknowledged = fixture.get_pending_count(group) == 0; });
    return is_acknowledged;
  });
}

}  // namespace

CAF_TEST(a standby takes over where the active consumer stopped) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  auto active = std::make_unique<background_consumer>(fixture, make_drain_options("a"));
  active->wait_for_event("e2");
  const background_consumer standby{fixture, make_drain_options("a")};
  CAF_REQUIRE(standby.wait_for_log_facts({fixture.redis.call({"GET", fixture.keys.get_lock_key("a")}).text}));
  fixture.add_actions({"e3"});
  CAF_CHECK_EQUAL(active->wait_for_event("e3"), make_event_ids(1, 3));
  active.reset();
  fixture.add_actions({"e4"});
  CAF_CHECK_EQUAL(standby.wait_for_event("e4"), string_list{"e4"});
}

CAF_TEST(stopping within a page leaves at most the 100 pending entries that a parser2 client recovers) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3000));
  client::consumer consumer{fixture.get_source(), make_drain_options("a")};
  std::int64_t pending_count_at_stop = 0;
  consumer.run([&](const client::event& event) {
    if (event.field("/event_id") != "e1100") return;
    pending_count_at_stop = fixture.get_pending_count("a");
    consumer.stop();
  });
  CAF_CHECK_GREATER(pending_count_at_stop, 500);
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 100);
  CAF_CHECK_EQUAL(get_value_at_pointer(fixture.run_command({"list-subscriptions", "--json"}).out, "/0/lag"), "1800");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), make_event_ids(1101, 3000));
}

CAF_TEST(a reset during a run takes effect after the current page) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  handler_blocker blocker;
  const background_consumer consumer{fixture, make_drain_options("a"), blocker.make_handler("e1")};
  CAF_REQUIRE(blocker.wait_until_blocked());
  CAF_CHECK_EQUAL(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "0"}).status, 0);
  fixture.add_actions({"e3"});
  blocker.release();
  CAF_CHECK_EQUAL(consumer.wait_for_event("e3"), (string_list{"e1", "e2", "e1", "e2", "e3"}));
}

CAF_TEST(a client that lost its lock stops reading) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  const background_consumer consumer{fixture, make_drain_options("a")};
  consumer.wait_for_event("e1");
  CAF_REQUIRE(
      wait_until([&] { return fixture.redis.get_connection().read_info("clients")["blocked_clients"] == "1"; }));
  fixture.redis.call({"SET", fixture.keys.get_lock_key("a"), "another"});
  fixture.add_actions({"e2"});
  CAF_REQUIRE(consumer.wait_for_log_facts({"another"}));
  CAF_CHECK_EQUAL(consumer.get_handled_ids(), string_list{"e1"});
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
  fixture.redis.call({"DEL", fixture.keys.get_lock_key("a")});
  CAF_CHECK_EQUAL(consumer.wait_for_event("e2"), make_event_ids(1, 2));
}

CAF_TEST(the lock is renewed during a slow handler and no event is handled once it may have expired) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  auto options = make_drain_options("a");
  options.lock_ttl = milliseconds{500};
  handler_blocker blocker;
  const background_consumer consumer{fixture, options, blocker.make_handler("e1")};
  CAF_REQUIRE(blocker.wait_until_blocked());
  fixture.redis.call({"CONFIG", "RESETSTAT"});
  CAF_CHECK(
      wait_until([&] { return fixture.redis.get_connection().read_info("commandstats").contains("cmdstat_pexpire"); }));

  fixture.redis.get_process().send_signal(SIGSTOP);
  std::this_thread::sleep_for(options.lock_ttl);
  blocker.release();
  consumer.wait_for_event("e1");
  std::this_thread::sleep_for(milliseconds{50});
  CAF_CHECK_EQUAL(consumer.get_handled_ids(), string_list{"e1"});
  fixture.redis.get_process().send_signal(SIGCONT);
  CAF_CHECK(consumer.wait_for_log_facts({"lock"}));
  CAF_CHECK_EQUAL(consumer.wait_for_event("e2"), make_event_ids(1, 2));
}

CAF_TEST(entries read by a client that does not hold the lock are handled in order) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  handler_blocker blocker;
  const background_consumer consumer{fixture, make_drain_options("a"), blocker.make_handler("e1")};
  CAF_REQUIRE(blocker.wait_until_blocked());
  fixture.add_actions(make_event_ids(2, 5));
  fixture.redis.call({"XREADGROUP", "GROUP", "a", "primary", "COUNT", "2", "STREAMS", fixture.keys.stream, ">"});
  blocker.release();
  CAF_CHECK_EQUAL(consumer.wait_for_event("e5"), make_event_ids(1, 5));
}

CAF_TEST(waiting for the lock ends at the lock timeout) {
  client_fixture fixture;
  fixture.redis.call({"SET", fixture.keys.get_lock_key("a"), "another"});
  const auto result = fixture.run_command({"subscribe", "--sub-id", "a", "--lock-timeout-ms", "0"});
  CAF_CHECK_EQUAL(result.status, 1);
  CHECK_FACTS(split_lines(result.err).back(), "lock", "another");
  CAF_CHECK_EQUAL(fixture.redis.call({"GET", fixture.keys.get_lock_key("a")}).text, "another");
}

CAF_TEST(a dropped connection does not cause redelivery) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 4));
  handler_blocker blocker;
  const background_consumer consumer{fixture, make_drain_options("a"), blocker.make_handler("e2")};
  CAF_REQUIRE(blocker.wait_until_blocked());
  fixture.redis.call({"CLIENT", "KILL", "TYPE", "normal"});
  blocker.release();
  fixture.add_actions({"e5"});
  CAF_CHECK_EQUAL(consumer.wait_for_event("e5"), make_event_ids(1, 5));
}

CAF_TEST(a group that Redis lost resumes at its previous position) {
  client_fixture fixture;
  fixture.add_actions({"before"});
  const background_consumer consumer{fixture, make_options_starting_at_end("a")};
  CAF_REQUIRE(wait_until_acknowledged(fixture, "a"));
  fixture.add_actions({"e1"});
  consumer.wait_for_event("e1");
  CAF_REQUIRE(wait_until_acknowledged(fixture, "a"));
  fixture.redis.call({"EVAL",
                      "redis.call('XGROUP', 'DESTROY', KEYS[1], 'a') redis.call('XADD', KEYS[1], '*', 'data', ARGV[1])",
                      "1", fixture.keys.stream, make_action_event("e2")});
  CAF_CHECK_EQUAL(consumer.wait_for_event("e2"), make_event_ids(1, 2));
}

CAF_TEST(neither the active client nor a standby skips entries after Redis loses data) {
  for (const bool is_standby : {false, true}) {
    client_fixture fixture;
    fixture.redis.call({"XADD", fixture.keys.stream, "5-0", "data", make_action_event("e1")});
    // The saved stream has no group, and its ids are lower than the consumer's position will be.
    fixture.redis.call({"SAVE"});
    fixture.add_actions({"before"});
    if (is_standby) {
      fixture.drain_subscription("a");
      fixture.redis.call({"SET", fixture.keys.get_lock_key("a"), "another"});
    }
    const background_consumer consumer{fixture, make_options_starting_at_end("a")};
    if (is_standby)
      CAF_REQUIRE(consumer.wait_for_log_facts({"another"}));
    else
      CAF_REQUIRE(
          wait_until([&] { return fixture.redis.get_connection().read_info("clients")["blocked_clients"] == "1"; }));
    fixture.redis.kill();
    fixture.redis.start();
    CAF_CHECK_EQUAL(consumer.wait_for_event("e1"), string_list{"e1"});
    CAF_CHECK_EQUAL(fixture.redis.call({"HEXISTS", fixture.keys.get_subscriptions_key(), "a"}).number, 1);

    fixture.redis.call({"DEL", fixture.keys.stream});
    fixture.add_actions({"e2"});
    CAF_CHECK_EQUAL(consumer.wait_for_event("e2"), make_event_ids(1, 2));
  }
}

CAF_TEST(a consumer can drain the stream while Redis is at maxmemory) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2000));
  handler_blocker blocker;
  const background_consumer consumer{fixture, make_drain_options("a"), blocker.make_handler("e1")};
  CAF_REQUIRE(blocker.wait_until_blocked());
  fixture.redis.call({"CONFIG", "SET", "maxmemory", "1"});
  blocker.release();
  CAF_CHECK_EQUAL(consumer.wait_for_event("e2000"), make_event_ids(1, 2000));
  CAF_CHECK(wait_until_acknowledged(fixture, "a"));
}

CAF_TEST(failures are counted when the connection drops during the handler) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  int call_count = 0;
  client::consumer{fixture.get_source(), make_drain_options("a")}.run([&](const client::event& event) {
    if (event.field("/event_id") != "e1") return;
    ++call_count;
    if (call_count > 10) throw client::error{"the failures are not counted"};
    fixture.redis.call({"CLIENT", "KILL", "TYPE", "normal"});
    throw std::runtime_error{"failed"};
  });
  CAF_CHECK_EQUAL(call_count, 3);
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.get_dead_letters_key("a")), 1);
}

CAF_TEST(effects are not written after the lock has expired) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  string_list callback_log;
  auto options = make_drain_options("a");
  options.lock_ttl = milliseconds{500};
  options.after_acquiring_lock = [&] { callback_log.emplace_back("load"); };
  options.before_acknowledging = [&] { callback_log.emplace_back("save"); };
  client::consumer{fixture.get_source(), options}.run([&](const client::event&) {
    callback_log.emplace_back("handle");
    if (callback_log.size() > 2) return;
    fixture.redis.call({"DEL", fixture.keys.get_lock_key("a")});
    std::this_thread::sleep_for(options.lock_ttl);
  });
  CAF_CHECK_EQUAL(callback_log, (string_list{"load", "handle", "load", "handle", "save"}));
}
