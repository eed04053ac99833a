// Tests the commands that read the stream and manage subscriptions, by running the CLI.
#define CAF_SUITE client_commands
#include "runtime/net/http.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

void register_as_parser2(client_fixture& fixture, const std::string& id) {
  fixture.redis.call(
      {"HSET", fixture.keys.get_subscriptions_key(), id,
       R"({"subId":"old","filters":[{"kind":"fork"}],"startFrom":0,"registeredAt":"2026-01-01T00:00:00.000Z"})"});
}

run_result run_validate(std::string_view yaml, const string_list& flags, const string_list& environment = {}) {
  const temporary_directory files;
  string_list arguments{"validate", files.write_file("settings.yaml", yaml)};
  arguments.append_range(flags);
  return run_windlass(arguments, environment);
}

}  // namespace

CAF_TEST(validate prints JSON in parser2 format without secrets) {
  constexpr std::string_view yaml =
      "ship: {url: 'ws://node:8080'}\nredis: {url: 'redis://:${PW}@cache:6379'}\nstart: {from: first}\n";
  const auto valid_result = run_validate(yaml, {"--json"}, {"PW=hunter2"});
  CAF_CHECK_EQUAL(valid_result.status, 0);
  CAF_CHECK_EQUAL(valid_result.out, R"({"valid":true,"config":{"ship":{"url":"ws://node:8080"},"chain":{},)"
                                    R"("redis":{"url":"redis://:***@cache:6379"}}})"
                                    "\n");
  CHECK_CONTAINS(run_validate(yaml, {}, {"PW=hunter2"}).out, "redis.url: redis://:***@cache:6379\n");

  const auto invalid_result = run_validate("ship: {url: 'ws://node'}\nshipp: 1\n", {"--json"});
  CAF_CHECK_EQUAL(invalid_result.status, 1);
  CAF_CHECK_EQUAL(split_lines(invalid_result.out + invalid_result.err).size(), 1U);
  CAF_CHECK_EQUAL(get_value_at_pointer(invalid_result.err, "/valid"), "false");
  CHECK_CONTAINS(get_value_at_pointer(invalid_result.err, "/errors/0"), "shipp");
  CHECK_FACTS(get_value_at_pointer(invalid_result.err, "/errors/1"), "redis.url");

  const auto exposed_password_result =
      run_validate("ship: {url: 'ws://node'}\nredis: {url: 'rediss://:hunter2@cache'}\n", {"--json"});
  CAF_CHECK_EQUAL(exposed_password_result.status, 2);
  CAF_CHECK(get_value_at_pointer(exposed_password_result.err, "/errors/0").starts_with("SECURITY: "));
  CAF_CHECK_EQUAL(exposed_password_result.err.find("hunter2"), std::string::npos);
}

CAF_TEST(empty lists are printed as JSON arrays with the json flag) {
  const client_fixture fixture;
  CAF_CHECK_EQUAL(fixture.run_command({"list-subscriptions", "--json"}).out, "[]\n");
  CAF_CHECK_EQUAL(fixture.run_command({"list-dead-letters", "--all", "--json"}).out, "[]\n");
  CAF_CHECK_EQUAL(fixture.run_command({"list-dead-letters", "--sub-id", "a", "--json"}).out, "[]\n");
}

CAF_TEST(invalid requests exit with status 1 and name the cause) {
  client_fixture fixture;
  fixture.add_actions({"e1"}, 5);
  fixture.drain_subscription("a");
  CHECK_COMMAND_FAILED(fixture.run_command({"reset-subscription", "--sub-id", "nobody", "--to-block", "5"}), "nobody",
                       "group");
  CHECK_COMMAND_FAILED(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "4"}), "4", "5");
  CHECK_COMMAND_FAILED(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "6"}), "6",
                       "--to-block latest");
  CHECK_COMMAND_FAILED(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "5x"}), "--to-block",
                       "5x");
  CHECK_COMMAND_FAILED(fixture.run_command({"delete-subscription", "--sub-id", "nobody"}), "nobody",
                       "list-subscriptions");
  CHECK_COMMAND_FAILED(fixture.run_command({"list-dead-letters"}), "--sub-id", "--all");
  CHECK_COMMAND_FAILED(fixture.run_command({"list-dead-letters", "--all", "--from", "today"}), "--from", "today");
  CHECK_COMMAND_FAILED(fixture.run_command({"replay-dead-letter", "--sub-id", "a"}), "--event-id", "--all");
  CHECK_COMMAND_FAILED(fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--event-id", "e9"}), "e9");
  CHECK_COMMAND_FAILED(fixture.run_command({"tail", "--filter", "account=token"}), "kind", "native-delta");
  CHECK_COMMAND_FAILED(fixture.run_command({"tail", "--filter", "kind=action,acount=token"}), "acount", "receiver");
  CHECK_COMMAND_FAILED(fixture.run_command({"tail", "--filter", "kind=action,account=tok*"}), "tok*", "Antelope");
  const auto duplicate_result = fixture.run_command({"tail", "--filter", "kind=action,name=a,name=b"});
  CHECK_COMMAND_FAILED(duplicate_result, "kind=action,name=a,name=b");
  CAF_CHECK_EQUAL(count_occurrences("name", duplicate_result.err), 3U);  // Twice in the filter, and once in the error.
}

CAF_TEST(subscriptions are listed even if their group or registration is missing) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  fixture.drain_subscription("registered", {"--from", "1", "--filter", "kind=action,account=token,data.to=bob"});
  register_as_parser2(fixture, "old");
  fixture.redis.call({"XGROUP", "CREATE", fixture.keys.stream, "unregistered\x1b[2J", "0"});
  fixture.add_actions({"e2", "e3"});

  const auto listing = fixture.run_command({"list-subscriptions", "--json"}).out;
  auto parser2_record = get_value_at_pointer(listing, "/0");
  std::erase_if(parser2_record, [](char character) { return character == '\n' || character == ' '; });
  CAF_CHECK_EQUAL(
      parser2_record,
      R"({"subId":"old","filters":[{"kind":"fork"}],"startFrom":"0",)"
      R"("registeredAt":"2026-01-01T00:00:00.000Z","pending":null,"lag":null,"lastDeliveredId":"notstarted"})");
  CAF_CHECK_EQUAL(get_value_at_pointer(listing, "/1/lag"), "2");
  CAF_CHECK_EQUAL(get_value_at_pointer(listing, "/1/filters/0/data/to"), "bob");
  CAF_CHECK_EQUAL(get_value_at_pointer(listing, "/2/lastDeliveredId"), "0-0");
  const auto table = fixture.run_command({"list-subscriptions"}).out;
  CHECK_CONTAINS(table, "kind=action,account=token,data.to=bob  0        2");
  CHECK_CONTAINS(table, "unregistered");
  CAF_CHECK_EQUAL(table.find('\x1b'), std::string::npos);
}

CAF_TEST(reset moves a subscription to a block or to either end and block 0 means the oldest entry) {
  client_fixture fixture;
  for (std::uint32_t block = 1; block <= 3; ++block) fixture.add_actions({fmt::format("e{}", block)}, block);
  fixture.drain_subscription("a");
  CHECK_FACTS(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "0", "--dry-run"}).out, "0-0");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{});
  fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "0"});
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), make_event_ids(1, 3));

  fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "oldest"});
  fixture.redis.call({"XREADGROUP", "GROUP", "a", "primary", "STREAMS", fixture.keys.stream, ">"});
  CHECK_FACTS(split_lines(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "2"}).out).back(),
              "3", "pending");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), make_event_ids(2, 3));

  fixture.add_actions({"e4"}, 4);
  fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "$"});
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{});
}

CAF_TEST(a subscription is deleted only while its lock is free and also when Redis is at maxmemory) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  fail_all_events(fixture, "a");
  fixture.redis.call({"SET", fixture.keys.get_lock_key("a"), "host:1:x"});
  CHECK_COMMAND_FAILED(fixture.run_command({"delete-subscription", "--sub-id", "a"}), "host:1:x");
  fixture.redis.call({"DEL", fixture.keys.get_lock_key("a")});
  CHECK_FACTS(fixture.run_command({"delete-subscription", "--sub-id", "a", "--dry-run"}).out, "0", "pending");
  CAF_CHECK_EQUAL(get_value_at_pointer(fixture.run_command({"list-subscriptions", "--json"}).out, "/0/subId"), "a");
  fixture.redis.call({"CONFIG", "SET", "maxmemory", "1"});
  CHECK_FACTS(fixture.run_command({"delete-subscription", "--sub-id", "a"}).out, "1", "--with-dead-letters");
  CAF_CHECK_EQUAL(fixture.run_command({"list-subscriptions", "--json"}).out, "[]\n");
  fixture.run_command({"delete-subscription", "--sub-id", "a", "--with-dead-letters"});
  CAF_CHECK_EQUAL(fixture.redis.call({"DBSIZE"}).number, 1);
}

CAF_TEST(dead letters are listed in parser2 format) {
  client_fixture fixture{"a*:"};
  fixture.add_actions(make_event_ids(1, 3));
  fail_all_events(fixture, "a", "bad\n\x1b[2J\xff");
  fail_all_events(fixture, "b");
  const auto listing = fixture.run_command({"list-dead-letters", "--all", "--json", "--limit", "2"}).out;
  for (const auto& [pointer, value] : redis::field_map{{"/1/eventId", "e2"},
                                                       {"/1/kind", "action"},
                                                       {"/1/failureCount", "1"},
                                                       {"/1/lastError", "bad\n\x1b[2J\uFFFD"},
                                                       {"/1/originalPayload/block_num", "1"},
                                                       {"/2/subId", "b"},
                                                       {"/4", "(none)"}})
    CAF_CHECK_EQUAL(get_value_at_pointer(listing, pointer), value);
  const auto second_entry_id = get_value_at_pointer(listing, "/1/entryId");
  CAF_CHECK_EQUAL(get_value_at_pointer(listing, "/1/deadLetteredAt"),
                  format_utc_timestamp(std::stoll(second_entry_id)));
  const auto table = fixture.run_command({"list-dead-letters", "--sub-id", "a", "--from", second_entry_id}).out;
  CHECK_FACTS(split_lines(table).at(0), "3", "2");
  CHECK_FACTS(split_lines(table).at(2), second_entry_id, "e2");
  CAF_CHECK_EQUAL(split_lines(table).size(), 4U);
  CHECK_CONTAINS(table, "[2J");
  CAF_CHECK_EQUAL(table.find('\x1b'), std::string::npos);
}

CAF_TEST(replays reach only the subscription that failed and the all flag is not limited to 100) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 620));
  fail_all_events(fixture, "a");
  fixture.drain_subscription("b");
  CHECK_FACTS(fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--all", "--dry-run"}).out, "620");
  const auto summary = fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--event-id", "e620"}).out;
  const auto replay_stream = fixture.redis.call({"KEYS", "*replay*"})[0].text;
  CHECK_FACTS(summary, "e620", fixture.redis.call({"XRANGE", replay_stream, "-", "+"})[0][0].text);
  fail_all_events(fixture, "a");  // The event becomes the last dead letter again.
  CHECK_FACTS(fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--all"}).out, "620");
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.get_dead_letters_key("a")), 0);
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.stream), 620);
  CAF_CHECK_EQUAL(fixture.drain_subscription("b"), string_list{});
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), make_event_ids(1, 620));
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{});
}

CAF_TEST(a replay wakes a waiting consumer and events added during the replay are delivered) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  fail_all_events(fixture, "a");
  const background_consumer consumer{fixture, make_drain_options("a"), [&](const client::event& event) {
                                       if (event.field("/event_id") != "e1") return;
                                       fixture.add_actions({"e3"});
                                       fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--event-id", "e2"});
                                     }};
  fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--event-id", "e1"});
  CAF_CHECK_EQUAL(consumer.wait_for_event("e3"), make_event_ids(1, 3));
}

CAF_TEST(replay to a parser2 client requires the through main stream flag) {
  client_fixture fixture;
  fixture.add_actions({"e1"});
  fail_all_events(fixture, "old");
  fixture.drain_subscription("b");
  fixture.redis.call({"SET", fixture.keys.get_lock_key("old"), "host:1:0b6f2f0e"});
  CHECK_COMMAND_FAILED(fixture.run_command({"replay-dead-letter", "--sub-id", "old", "--all"}),
                       "--through-main-stream");
  fixture.redis.call({"DEL", fixture.keys.get_lock_key("old")});
  register_as_parser2(fixture, "old");
  CHECK_COMMAND_FAILED(fixture.run_command({"replay-dead-letter", "--sub-id", "old", "--all"}),
                       "--through-main-stream");
  fixture.run_command({"replay-dead-letter", "--sub-id", "old", "--all", "--through-main-stream"});
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.stream), 2);
  CAF_CHECK_EQUAL(fixture.drain_subscription("b"), string_list{});
  CAF_CHECK_EQUAL(parse_event_ids(fixture.run_command({"tail", "--no-follow"}).out), string_list{"e1"});
  string_list replayed_events;
  client::consumer{fixture.get_source(), make_drain_options("old")}.run([&](const client::event& event) {
    if (event.replayed) replayed_events.emplace_back(event.json);
  });
  CAF_CHECK_EQUAL(replayed_events, string_list{make_action_event("e1")});
}

CAF_TEST(JSON is never replayed into a msgpack stream and a fork is never replayed) {
  client_fixture fixture;
  fixture.redis.get_connection().call(
      redis::make_checkpoint_command(fixture.keys.checkpoint, {.format = model::stream_format::msgpack}));
  fixture.redis.call({"XADD", fixture.keys.get_dead_letters_key("a"), "*", "data",
                      make_fork_event(2, 1)});  // As release 0.1.0 stored it.
  fixture.add_msgpack_rows(2, 2);
  fail_all_events(fixture, "a");
  CHECK_COMMAND_FAILED(fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--all", "--through-main-stream"}),
                       "msgpack");
  CHECK_COMMAND_FAILED(fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--all"}), "1",
                       "reset-subscription");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a").size(), 2U);
}

CAF_TEST(tail applies filters and resumes after a Redis restart without creating a group) {
  client_fixture fixture{"", "history"};
  fixture.add_entry(make_action_event("number", 1, R"(,"data":{"n":5})"));
  fixture.add_entry(make_action_event("string", 2, R"(,"data":{"n":"5"})"));
  fixture.add_entry(make_action_event("other", 3, R"(,"data":{"n":6})"));
  CAF_CHECK_EQUAL(parse_event_ids(fixture.run_command({"tail", "--no-follow", "--filter", "kind=action,data.n=5"}).out),
                  (string_list{"number", "string"}));
  const auto beyond_end = fixture.run_command({"tail", "--no-follow", "--from", "9"});
  CAF_CHECK_EQUAL(beyond_end.status, 0);
  CAF_CHECK_EQUAL(beyond_end.out, "");

  process tail{fixture.make_command_line({"tail", "--from", "3"})};
  CAF_REQUIRE(tail.wait_for_output("other"));
  CAF_CHECK(fixture.redis.call({"XINFO", "GROUPS", fixture.keys.stream}).items.empty());
  fixture.redis.kill();
  fixture.redis.start();
  fixture.add_actions({"later"}, 4);
  CAF_REQUIRE(tail.wait_for_output("later"));
  tail.send_signal(SIGINT);
  CAF_CHECK_EQUAL(tail.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(parse_event_ids(tail.get_stdout()), (string_list{"other", "later"}));
}

CAF_TEST(tail reports unreadable and trimmed entries) {
  client_fixture fixture;
  const auto unreadable_id = fixture.add_entry("not JSON");
  fixture.add_actions({"first"});
  const auto result = fixture.run_command({"tail", "--no-follow"});
  CAF_CHECK_EQUAL(result.status, 1);
  CAF_CHECK_EQUAL(get_log_messages(result.err, "events_missing", {}, {unreadable_id, "JSON"}).size(), 1U);
  process tail{fixture.make_command_line({"tail", "--from", "0"})};
  CAF_REQUIRE(tail.wait_for_output("first"));
  fixture.redis.call({"EVAL", "for i = 1, 4 do redis.call('XADD', KEYS[1], 'MAXLEN', 1, '*', 'data', ARGV[1]) end", "1",
                      fixture.keys.stream, make_action_event("survivor")});
  CAF_CHECK(tail.wait_for_log_event("events_missing", {}, {"3", "trim"}));
}

CAF_TEST(subscribe does not acknowledge events that it could not write) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  auto command = fixture.make_command_line({"subscribe", "--sub-id", "a", "--from", "0"});
  command.insert(command.begin(), {"sh", "-c", R"("$@" > /dev/full)", "sh"});
  CHECK_COMMAND_FAILED(run_process(command), "No space left on device");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), make_event_ids(1, 3));
}

CAF_TEST(a handler program receives each event as text on standard input) {
  client_fixture fixture;
  const auto event_with_shell_syntax =
      make_action_event("e1", 1, fmt::format(R"x(,"memo":"'; $(touch {})")x", fixture.files.get_path("ran")));
  fixture.add_entry(event_with_shell_syntax);
  fixture.add_actions({"fails", "e2"});
  CHECK_COMMAND_FAILED(
      fixture.run_command({"subscribe", "--sub-id", "a", "--from", "0", "--", fixture.files.get_path("absent")}),
      fixture.files.get_path("absent"), "No such file");
  const auto result = fixture.run_command({"subscribe", "--sub-id", "a", "--no-follow", "--retry-pause-ms", "1", "--",
                                           "sh", "-c", "grep -v fails || { echo handler error >&2; exit 7; }"});
  CHECK_COMMAND_FAILED(result, "list-dead-letters");
  CHECK_FACTS(split_lines(result.err).back(), "1");
  CAF_CHECK_EQUAL(count_log_events(result.err, "dead_letter_stored"), 1U);
  CAF_CHECK_EQUAL(split_lines(result.out), (string_list{event_with_shell_syntax, make_action_event("e2")}));
  CAF_CHECK(!std::filesystem::exists(fixture.files.get_path("ran")));

  fixture.add_actions({"hangs"});
  fixture.drain_subscription("a", {"--max-attempts", "1", "--handler-timeout-ms", "20", "--", "sleep", "600"});
  const auto letters = fixture.run_command({"list-dead-letters", "--sub-id", "a", "--json"}).out;
  CHECK_FACTS(get_value_at_pointer(letters, "/0/lastError"), "7", "handler error");
  CHECK_FACTS(get_value_at_pointer(letters, "/1/lastError"), "20");
}

CAF_TEST(subscribe serves metrics and releases its lock on SIGTERM) {
  client_fixture fixture;
  fixture.add_actions({"first"});
  const auto port = std::to_string(find_free_port());
  process subscriber{fixture.make_command_line({"subscribe", "--sub-id", "a", "--from", "0", "--metrics-port", port})};
  CAF_REQUIRE(subscriber.wait_for_output("first"));
  const auto address = model::parse_url("http://127.0.0.1:" + port, "http");
  CHECK_CONTAINS(net::send_http_request(address, {"GET", "/metrics"}, {}).body, R"(role="active"} 1)");
  CAF_CHECK_EQUAL(net::send_http_request(address, {"GET", "/other"}, {}).status, 404U);
  subscriber.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(subscriber.wait_for_exit(), 0);
  CAF_CHECK(fixture.redis.call({"GET", fixture.keys.get_lock_key("a")}).is_nil());
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
}
