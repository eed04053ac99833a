// Tests which events are delivered to the handler, and how failed events are retried and stored.
#define CAF_SUITE client_delivery
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;
using client::event_kind;

namespace {

/// Runs a consumer and returns the value at `pointer` for each handler call. The handler throws if `should_fail`
/// returns true for that value.
string_list run_consumer(const client_fixture& fixture, client::options options,
                         const std::function<bool(const std::string&)>& should_fail = {},
                         std::string_view pointer = "/event_id") {
  string_list values;
  client::consumer{fixture.get_source(), std::move(options)}.run([&](const client::event& event) {
    values.push_back(get_value_at_pointer(event.json, pointer));
    if (should_fail && should_fail(values.back())) throw std::runtime_error{"cannot handle " + values.back()};
  });
  return values;
}

string_list get_matching_ids(const client_fixture& fixture, std::vector<client::filter> filters) {
  auto options = make_drain_options(generate_random_token());
  options.filters = std::move(filters);
  return run_consumer(fixture, options);
}

std::string get_constructor_error(const client::source& source, const client::options& options) {
  try {
    const client::consumer consumer{source, options};
  } catch (const client::error& error) {
    return error.what();
  }
  return "nothing";
}

}  // namespace

CAF_TEST(events are delivered once and in order with a key prefix and from a backfill) {
  client_fixture fixture{"app:", "history"};
  fixture.add_actions(make_event_ids(1, 3000));
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), make_event_ids(1, 3000));
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
  fixture.add_actions({"later"});
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), string_list{"later"});
  for (const auto& key : fixture.redis.call({"KEYS", "*"}).items) CAF_CHECK(key.text.starts_with("app:"));
}

CAF_TEST(reads and acknowledgements are batched) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 5000));
  run_consumer(fixture, make_drain_options("a"));
  auto command_stats = fixture.redis.get_connection().read_info("commandstats");
  for (const auto* command : {"cmdstat_xack", "cmdstat_xreadgroup"})
    CAF_CHECK_LESS(std::stoi(command_stats[command].substr(std::string_view{"calls="}.size())), 250);
}

CAF_TEST(a failed event is retried before the next event is delivered) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  int failure_count = 0;
  const auto fail_e2_twice = [&](const auto& id) {
    if (id != "e2" || failure_count == 2) return false;
    ++failure_count;
    return true;
  };
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a"), fail_e2_twice),
                  (string_list{"e1", "e2", "e2", "e2", "e3"}));
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.get_dead_letters_key("a")), 0);
  CAF_CHECK_EQUAL(fixture.redis.call({"EXISTS", fixture.keys.get_failures_key("a")}).number, 0);
}

CAF_TEST(the third failure creates a dead letter even if another client counted the first) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  fixture.redis.call({"HSET", fixture.keys.get_failures_key("a"), "e2", "1"});
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a"), [](const auto& id) { return id == "e2"; }),
                  (string_list{"e1", "e2", "e2", "e3"}));
  const redis::field_map expected{
      {"data", make_action_event("e2")},
      {"failureCount", "3"},
      {"lastError", "cannot handle e2"},
      {"subId", "a"},
      {"validAt", fixture.redis.call({"XRANGE", fixture.keys.stream, "-", "+"})[1][0].text}};
  CAF_CHECK(fixture.redis.call({"XRANGE", fixture.keys.get_dead_letters_key("a"), "-", "+"})[0][1].to_field_map() ==
            expected);
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
  CAF_CHECK_EQUAL(fixture.redis.call({"EXISTS", fixture.keys.get_failures_key("a")}).number, 0);
}

CAF_TEST(an event stays pending if its dead letter cannot be stored) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  fixture.redis.call({"SET", fixture.keys.get_dead_letters_key("a"), "not a stream"});
  CHECK_ERROR(run_consumer(fixture, make_drain_options("a"), [](const auto&) { return true; }), internal, "WRONGTYPE");
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 1);
}

CAF_TEST(all pending entries are recovered before new ones) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2500));
  fixture.redis.call({"XGROUP", "CREATE", fixture.keys.stream, "a", "0"});
  fixture.redis.call({"XREADGROUP", "GROUP", "a", "primary", "COUNT", "2400", "STREAMS", fixture.keys.stream, ">"});
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), make_event_ids(1, 2500));
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
}

CAF_TEST(an entry that contains no event becomes a dead letter) {
  client_fixture fixture;
  fixture.add_entry(R"({"kind":"action","block_num":)");
  fixture.redis.call({"XADD", fixture.keys.stream, "*", "other", "field"});
  fixture.redis.call({"XADD", fixture.keys.stream, "*", "msgpack", "\xc1"});
  fixture.add_entry(R"({"kind":"future kind","event_id":"new"})");
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), string_list{"new"});

  const auto dead_letters = fixture.redis.call({"XRANGE", fixture.keys.get_dead_letters_key("a"), "-", "+"}).items;
  const string_list causes{"JSON", "field", "msgpack"};
  CAF_REQUIRE_EQUAL(dead_letters.size(), causes.size());
  for (std::size_t i = 0; i < causes.size(); ++i)
    CHECK_CONTAINS(dead_letters[i][1].get_field("lastError").text, causes[i]);
  CAF_CHECK_EQUAL(get_value_at_pointer(dead_letters[2][1].get_field("data").text, "/fields_hex/msgpack"), "c1");
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
}

CAF_TEST(an event that is malformed after its first fields passes filters and fails in the handler) {
  client_fixture fixture;
  fixture.add_entry(R"({"kind":"action","chain_id":"00","block_num":7,"account":"token})");
  auto options = make_drain_options("a");
  options.filters = {{.account = "other"}};
  client::consumer{fixture.get_source(), options}.run([](const client::event& event) {
    CAF_CHECK(event.kind == event_kind::action && event.block_num == 7);
    event.field("/account");
  });
  const auto dead_letters = fixture.run_command({"list-dead-letters", "--sub-id", "a", "--json"}).out;
  CHECK_FACTS(get_value_at_pointer(dead_letters, "/0/lastError"), "JSON");
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
}

CAF_TEST(filters match as in parser2 but forks are always delivered) {
  client_fixture fixture;
  fixture.add_entry(make_action_event(
      "pay", 1, R"(,"account":"token","name":"transfer","data":{"to":"bob","n":5,"ok":true,"x":null})"));
  fixture.add_entry(
      make_action_event("mint", 1, R"(,"account":"token","name":"issue","data":{"deep":{"to":"bob"},"n":"5"})"));
  fixture.add_entry(
      R"({"kind":"delta","block_num":1,"code":"token","scope":"bob","table":"accounts","event_id":"row"})");
  fixture.add_entry(R"({"kind":"native-delta","block_num":1,"table":"permission_link","event_id":"native"})");
  fixture.add_entry(make_fork_event(1, 0));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {}), (string_list{"pay", "mint", "row", "native", "fork"}));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.account = "token", .name = "*"}}), (string_list{"pay", "mint", "fork"}));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.account = "other"}}), string_list{"fork"});
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.data = {{"to", "bob"}, {"n", 5}, {"ok", true}, {"x", nullptr}}}}),
                  (string_list{"pay", "fork"}));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.data = {{"n", "5"}}}}), (string_list{"pay", "mint", "fork"}));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.data = {{"absent", nullptr}}}, {.name = "issue"}}),
                  (string_list{"mint", "fork"}));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.kind = event_kind::delta, .scope = "alice"}}), string_list{"fork"});
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.kind = event_kind::delta, .code = "token", .scope = "bob"},
                                             {.kind = event_kind::native_delta, .table = "permission_link"}}),
                  (string_list{"row", "native", "fork"}));
}

CAF_TEST(a data filter matches a number in either number format and a string exactly) {
  client_fixture fixture;
  fixture.add_entry(make_action_event("typed", 1, R"(,"data":{"id":"7","rate":0.1,"memo":"007"})"));
  fixture.add_entry(make_action_event("wharfkit", 1, R"(,"data":{"id":7,"rate":"0.1000000","memo":"7"})"));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.data = {{"id", 7}}}}), (string_list{"typed", "wharfkit"}));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.data = {{"id", 8}}}}), string_list{});
  const auto run_tail = [&](const std::string& field) {
    return parse_event_ids(fixture.run_command({"tail", "--no-follow", "--filter", "kind=action,data." + field}).out);
  };
  CAF_CHECK_EQUAL(run_tail("id=7"), (string_list{"typed", "wharfkit"}));
  CAF_CHECK_EQUAL(run_tail("rate=0.1"), string_list{"typed"});
  CAF_CHECK_EQUAL(run_tail("rate=0.1000000"), (string_list{"typed", "wharfkit"}));
  CAF_CHECK_EQUAL(run_tail("memo=007"), string_list{"typed"});
}

CAF_TEST(a receiver filter excludes notifications) {
  client_fixture fixture;
  for (const std::string receiver : {"token", "alice", "bob"})
    fixture.add_entry(
        make_action_event(receiver, 1, R"(,"account":"token","receipt":{"receiver":")" + receiver + R"(","n":1})"));
  fixture.add_entry(make_action_event("failed", 1, R"(,"account":"token","receipt":null)"));
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.account = "token", .receiver = "token"}}), string_list{"token"});
  CAF_CHECK_EQUAL(get_matching_ids(fixture, {{.account = "token"}}), (string_list{"token", "alice", "bob", "failed"}));
  CAF_CHECK_EQUAL(fixture.drain_subscription("a", {"--from", "0", "--filter", "kind=action,receiver=bob"}),
                  string_list{"bob"});
}

CAF_TEST(a fork caused by data loss in Redis ends the wait for a start block) {
  client_fixture fixture;
  CAF_CHECK_EQUAL(fixture.drain_subscription("a", {"--from", "50"}), string_list{});
  auto fork = make_fork_event(3, 2);
  fixture.add_entry(fork.insert(fork.size() - 1, R"(,"cause":"redis-restart")"));
  fixture.add_actions({"e3"}, 3);
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), (string_list{"fork", "e3"}));
}

CAF_TEST(a numeric start point is a block number) {
  client_fixture fixture;
  for (std::uint32_t block = 1; block <= 4; ++block) fixture.add_actions({fmt::format("e{}", block)}, block);
  auto options = make_drain_options("a");
  options.start = client::start_point::block(3);
  CAF_CHECK_EQUAL(run_consumer(fixture, options), make_event_ids(3, 4));
  options = make_drain_options("b");
  options.start = client::start_point::end();
  CAF_CHECK_EQUAL(run_consumer(fixture, options), string_list{});
  fixture.add_actions({"e5"}, 5);
  CAF_CHECK_EQUAL(run_consumer(fixture, options), string_list{"e5"});
}

CAF_TEST(a future start block is stored until the stream reaches it) {
  client_fixture fixture;
  auto options = make_drain_options("a");
  options.start = client::start_point::block(3);
  CAF_CHECK_EQUAL(run_consumer(fixture, options), string_list{});
  for (std::uint32_t block = 1; block <= 3; ++block) fixture.add_actions({fmt::format("e{}", block)}, block);
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), string_list{"e3"});
  fixture.add_entry(make_fork_event(2, 1));
  fixture.add_actions({"again"}, 2);
  CAF_CHECK_EQUAL(run_consumer(fixture, options), (string_list{"fork", "again"}));
}

CAF_TEST(only the failed event of a msgpack entry becomes a dead letter and it is stored as JSON) {
  client_fixture fixture;
  fixture.add_msgpack_rows(7, 4);
  CAF_CHECK_EQUAL(
      run_consumer(
          fixture, make_drain_options("a"), [](const auto& key) { return key == "2" || key == "4"; }, "/primary_key"),
      (string_list{"1", "2", "2", "2", "3", "4", "4", "4"}));
  const auto dead_letters = fixture.redis.call({"XRANGE", fixture.keys.get_dead_letters_key("a"), "-", "+"}).items;
  CAF_REQUIRE_EQUAL(dead_letters.size(), 2U);
  CAF_CHECK_EQUAL(get_value_at_pointer(dead_letters[0][1].get_field("data").text, "/primary_key"), "2");
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
}

CAF_TEST(stopping inside a msgpack entry neither repeats nor skips events) {
  client_fixture fixture;
  fixture.add_msgpack_rows(7, 4);
  fixture.add_msgpack_rows(8, 3);
  client::consumer first{fixture.get_source(), make_drain_options("a")};
  first.run([&](const client::event& event) {
    CAF_CHECK(event.kind == event_kind::delta && event.block_num == 7);
    if (event.field("/primary_key") == "2") first.stop();
  });
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a"), {}, "/primary_key"),
                  (string_list{"3", "4", "1", "2", "3"}));
}

CAF_TEST(events are not acknowledged if before_acknowledging throws) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  auto options = make_drain_options("a");
  options.before_acknowledging = [] { throw std::runtime_error{"disk full"}; };
  CHECK_ERROR(run_consumer(fixture, options), internal, "disk full");
  CAF_CHECK(fixture.redis.call({"GET", fixture.keys.get_lock_key("a")}).is_nil());
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), make_event_ids(1, 3));
}

CAF_TEST(a handler can end the run without failing its event) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  const auto throw_client_error = [](const auto& id) {
    if (id == "e2") throw client::error{"database is down"};
    return false;
  };
  CHECK_ERROR(run_consumer(fixture, make_drain_options("a"), throw_client_error), internal, "database is down");
  CAF_CHECK_EQUAL(fixture.redis.call({"EXISTS", fixture.keys.get_failures_key("a")}).number, 0);
  CAF_CHECK_EQUAL(run_consumer(fixture, make_drain_options("a")), make_event_ids(2, 3));
}

CAF_TEST(the metrics count consumed and acknowledged and failed events) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  fixture.add_entry(R"({"kind":"delta","block_num":1,"event_id":"row"})");
  auto options = make_drain_options("a");
  options.filters = {{.kind = event_kind::action}};
  client::consumer consumer{fixture.get_source(), options};
  consumer.run([&](const client::event& event) {
    CHECK_CONTAINS(consumer.metrics(), R"(parser2_client_subscription_lock_state{sub_id="a",role="active"} 1)");
    if (event.field("/event_id") == "e2") throw std::runtime_error{"no"};
    CHECK_CONTAINS(consumer.metrics(), R"(parser2_client_consumer_pending_messages{sub_id="a"} 3)");
  });
  for (const std::string line :
       {R"(handler_errors_total{sub_id="a",kind="action"} 3)", R"(filter_matches_total{sub_id="a",kind="action"} 2)",
        R"(dead_letters_total{sub_id="a"} 1)", R"(messages_consumed_total{sub_id="a"} 3)",
        R"(messages_acknowledged_total{sub_id="a"} 3)", R"(consumer_pending_messages{sub_id="a"} 0)",
        R"(subscription_lock_state{sub_id="a",role="active"} 0)",
        R"(handler_duration_seconds_count{sub_id="a",kind="action"} 4)"})
    CHECK_CONTAINS(consumer.metrics(), "parser2_client_" + line + '\n');
}

CAF_TEST(invalid options are rejected with an error that names the cause and omits the password) {
  const client_fixture fixture;
  CHECK_FACTS(get_constructor_error(fixture.get_source(), {}), "subscription", "id");
  CHECK_FACTS(get_constructor_error(fixture.get_source(), {.subscription_id = "a", .filters = {{.code = "token"}}}),
              "action", "code");
  CHECK_CONTAINS(get_constructor_error(fixture.get_source(), {.subscription_id = "a", .max_attempts = 0}),
                 "max_attempts");
  CHECK_FACTS(get_constructor_error({.redis_url = fixture.redis.get_url()}, make_drain_options("a")), "chain_id", "0");
  CHECK_FACTS(get_constructor_error({.redis_url = fixture.redis.get_url(), .chain_id = "eos"}, make_drain_options("a")),
              "chain_id", "64");
  const auto url_error = get_constructor_error({.redis_url = "http://user:hunter2@127.0.0.1"}, make_drain_options("a"));
  CHECK_CONTAINS(url_error, "redis_url");
  CAF_CHECK_EQUAL(url_error.find("hunter2"), std::string::npos);
}
