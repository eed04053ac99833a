// The events that `windlass serve` delivers, with a real indexer and Redis.
#define CAF_SUITE api_delivery
#include <algorithm>

#include "tests/support/api_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::string_view from_oldest = R"("from":"oldest")";

std::string format_cursor_field(const std::string& cursor) {
  return fmt::format(R"("cursor":"{}")", cursor);
}

struct delivery_fixture : indexer_fixture {
  delivery_fixture() { produce_blocks(40); }

  /// Adds a block with one event of at least `byte_count` bytes.
  void add_large_event(std::size_t byte_count) {
    blockchain.add_block(
        {.rows = {{.code = "delta"_n, .table = "blob"_n, .key = 1, .value = std::string(byte_count / 2, 'x')}}});
  }
  std::uint32_t get_head_block() const { return blockchain.get_head().position.num; }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(delivery, delivery_fixture)

CAF_TEST(clients with each finality follow forks and resume from a cursor) {
  const api_server server{*this};  // There is no index yet.
  auto head_client = server.subscribe(from_oldest);
  auto final_client = server.subscribe(R"("from":0,"finality":"irreversible","cursor":null,"filters":null)");
  CAF_CHECK(server.wait_for_metric(R"(connections{state="starting"})", 2));
  const auto indexer = start_indexer();
  const auto first_batch = head_client.read_message();
  CAF_CHECK(first_batch.type == "events" && first_batch.events.empty() && !first_batch.cursor.empty());
  for (std::uint32_t depth = 2; depth <= 6; ++depth) {
    CAF_CHECK_EQUAL(head_client.read_events(blockchain.get_expected_events()), "");
    CAF_REQUIRE(wait_for_block());
    fork_chain(depth);
    produce_blocks(4);
  }
  CAF_CHECK_EQUAL(head_client.read_events(blockchain.get_expected_events()), "");
  CAF_CHECK_EQUAL(head_client.consumer.forks.size(), 5U);
  const auto irreversible_block = blockchain.get_irreversible_block();
  CAF_CHECK_EQUAL(final_client.read_events(blockchain.get_expected_events(0, irreversible_block)), "");
  CAF_CHECK(final_client.consumer.forks.empty());
  const auto heartbeat =
      head_client.read_batches_until([&](const auto& batch) { return batch.head_block == get_head_block(); });
  CAF_CHECK_EQUAL(heartbeat.irreversible_block, irreversible_block);

  head_client.close();
  fork_chain(5);
  produce_blocks(4);
  auto resumed_client = server.subscribe(R"("from":"latest",)" + format_cursor_field(head_client.last_cursor));
  resumed_client.consumer = head_client.consumer;
  CAF_CHECK_EQUAL(resumed_client.read_events(blockchain.get_expected_events()), "");
  CAF_CHECK_EQUAL(resumed_client.consumer.forks.size(), 6U);
}

CAF_TEST(filters and the start block select the events) {
  using namespace std::string_literals;
  const auto abi = make_abi_with_fields("memo:string id:uint8 paid:bool");
  transaction_spec payments{.actions = {make_setabi_action("shop"_n, abi)}};
  for (const auto& data : {"\1a\7\0"s, "\1a\6\1"s, "\1b\7\1"s, "\1a\7\1"s})
    payments.actions.push_back({.account = "shop"_n, .action_name = "note"_n, .data = data});
  blockchain.add_block({.transactions = {payments}, .accounts = {{"shop"_n, abi}}});
  produce_blocks(1);
  CAF_REQUIRE_EQUAL(run_indexer({{"stream.format", "msgpack"}}).status, 0);
  const api_server server{*this};
  const auto read_all_events = [&](std::string_view fields, std::size_t count) {
    std::vector<std::string> events;
    server.subscribe(fields).read_batches_until([&](const api_message& batch) {
      events.append_range(batch.events);
      return events.size() >= count;
    });
    return events;
  };
  const auto expected = split_lines(run_command({"tail", "--no-follow", "--from", "10", "--filter",
                                                 "kind=action,account=alpha", "--filter", "kind=delta,code=beta"})
                                        .out);
  CAF_REQUIRE(expected.size() > 5 && expected.size() < read_events().size() / 2);
  CAF_CHECK(
      read_all_events(R"("from":10,"filters":[{"kind":"action","account":"alpha"},{"kind":"delta","code":"beta"}])",
                      expected.size()) == expected);

  const auto matches = read_all_events(
      R"("from":1,"filters":[{"kind":"action","account":"shop","data":{"memo":"a","id":7,"paid":true}}])", 1);
  CHECK_CONTAINS(matches.at(0), R"("data":{"memo":"a","id":7,"paid":true})");

  // A client whose filter matches nothing is still told of its progress.
  auto idle_client = server.subscribe(R"("from":1,"filters":[{"kind":"action","account":"nobody"}])");
  idle_client.read_batches_until(
      [&](const api_message& batch) { return batch.irreversible_block == blockchain.get_irreversible_block(); });
  CAF_CHECK(idle_client.consumer.retained_events.empty());
}

CAF_TEST(batches have a bounded size and stop at the limit of unacknowledged bytes) {
  constexpr auto max_batch_bytes = 257 * limits::kib;
  for (int i = 0; i < 80; ++i) add_large_event(i % 20 == 5 ? 400'000 : 60'000);
  produce_blocks(1);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const auto expected = read_events();
  const api_server server{*this};
  auto client = server.subscribe(from_oldest);
  std::vector<std::string> events;
  std::size_t byte_count = 0;
  const auto read_batch = [&] {
    const auto batch = client.read_message();
    CAF_REQUIRE_EQUAL(batch.type, "events");
    CAF_CHECK(batch.byte_count <= max_batch_bytes || batch.events.size() == 1);
    events.append_range(batch.events);
    byte_count += batch.byte_count;
    return batch.events.size();
  };
  while (read_batch() > 0 || byte_count < limits::api_unacknowledged_bytes - 16 * limits::kib) {
  }
  CAF_CHECK_LESS(byte_count, limits::api_unacknowledged_bytes + 3 * max_batch_bytes);
  CAF_REQUIRE_LESS(events.size(), expected.size());

  // The stalled client delays no other client.
  std::size_t other_event_count = 0;
  server.subscribe(from_oldest).read_batches_until([&](const api_message& batch) {
    other_event_count += batch.events.size();
    return other_event_count == expected.size();
  });
  CAF_CHECK(server.wait_for_metric("events_sent_total", events.size() + expected.size()));

  do client.acknowledge(client.last_cursor);
  while (read_batch() > 0 && events.size() < expected.size());
  CAF_CHECK(events == expected);
}

CAF_TEST(a standby takes over a durable subscription at its last acknowledgement when the server shuts down) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  api_server first_server{*this};
  const api_server second_server{*this, {{"lease.ttlMs", "600000"}}};
  constexpr std::string_view durable = R"("subscriptionId":"payments")";
  auto active_client = first_server.subscribe(durable);
  CAF_CHECK_EQUAL(active_client.read_events(blockchain.get_expected_events()), "");
  CAF_CHECK_LESS_OR_EQUAL(redis.call({"PTTL", keys.get_lock_key("payments")}).number, 1000);
  auto standby_client = second_server.subscribe(durable);
  CAF_CHECK(second_server.wait_for_metric(R"(connections{state="starting"})", 1));

  produce_blocks(10);
  while (active_client.read_message().events.empty()) {  // These events are not acknowledged.
  }
  CAF_CHECK(second_server.wait_for_metric("batches_sent_total", 0));
  first_server.serve.send_signal(SIGTERM);
  CHECK_FACTS(active_client.read_error(), "shutting-down");
  standby_client.consumer = active_client.consumer;
  CAF_CHECK_EQUAL(standby_client.read_events(blockchain.get_expected_events()), "");
  standby_client.close();
  CAF_CHECK_EQUAL(redis.call({"EXISTS", keys.get_lock_key("payments")}).number, 0);
  CAF_CHECK_EQUAL(first_server.serve.wait_for_exit(), 0);
}

CAF_TEST(a completed job ends and its final acknowledgement is stored) {
  CAF_REQUIRE_EQUAL(run_command({"backfill", "--from", "1", "--to", "30", "--job", "audit"}).status, 0);
  const api_server server{*this};
  for (const auto& expected : {blockchain.get_expected_events(1, 30), std::vector<std::string>{}}) {
    auto client = server.subscribe(R"("job":"audit","subscriptionId":"auditor","from":"oldest")");
    auto message = client.read_message();
    for (; message.type == "events"; message = client.read_message())
      for (const auto& event : message.events) client.consumer.apply_event(summarize_event(event));
    CAF_CHECK_EQUAL(message.type, "end");
    CAF_CHECK_EQUAL(client.consumer.describe_mismatch(expected), "");
    client.acknowledge(client.last_cursor);
    CAF_CHECK_EQUAL(client.read_message().code, "1000");
  }
  CHECK_FACTS(server.subscribe(R"("job":"unknown")").read_error(), "refused", "unknown");
}

CAF_TEST(a cursor whose events were trimmed has expired) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const api_server server{*this};
  const auto cursor = server.subscribe(from_oldest).read_message().cursor;
  produce_blocks(40);
  const auto stream_length = get_stream_length();
  auto indexer = start_indexer({{"xtrim.keepEvents", "5"}, {"xtrim.intervalMs", "20"}});
  CAF_REQUIRE(wait_until([&] { return get_stream_length() < stream_length; }));
  indexer.send_signal(SIGTERM);
  CAF_REQUIRE_EQUAL(indexer.wait_for_exit(), 0);
  CHECK_FACTS(server.subscribe(format_cursor_field(cursor)).read_error(), "cursor-expired");
  CAF_CHECK(server.wait_for_metric(R"(errors_total{code="cursor-expired"})", 1));

  // The active client may have stored a later cursor, so the error is transient for a standby.
  redis.call({"SET", keys.get_lock_key("payments"), "active"});
  auto standby_client = server.subscribe(R"("subscriptionId":"payments",)" + format_cursor_field(cursor));
  CAF_REQUIRE(wait_until([&] { return redis.call({"CLIENT", "LIST"}).text.contains(" cmd=set "); }));
  redis.call({"DEL", keys.get_lock_key("payments")});
  CHECK_FACTS(standby_client.read_error(), "lease-lost");
}

CAF_TEST(the server starts without Redis and its clients continue after Redis has lost writes) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  redis.call({"SAVE"});
  redis.kill();
  const api_server server{*this};
  const auto wait_for_health = [&](std::string_view status) {
    return wait_until(
        [&] { return server.send_get_request("/health").starts_with(fmt::format("HTTP/1.1 {}", status)); });
  };
  auto client = server.subscribe(R"("subscriptionId":"payments")");
  CAF_CHECK(server.serve.wait_for_log_event("api_redis_failed", "redis-unreachable"));
  CAF_CHECK(wait_for_health("503"));
  redis.start();
  CAF_CHECK(wait_for_health("200"));
  const auto indexer = start_indexer();
  produce_blocks(20);
  CAF_CHECK_EQUAL(client.read_events(blockchain.get_expected_events()), "");

  redis.kill();
  CAF_CHECK(wait_for_health("503"));
  redis.start();
  produce_blocks(20);
  CAF_CHECK_EQUAL(client.read_events(blockchain.get_expected_events()), "");
}

CAF_TEST(a shutdown does not wait for a Redis that hangs) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  api_server server{*this, {{"redis.timeoutMs", "600000"}, {"chain.id", keys.chain_id_hex}}};
  redis.get_process().send_signal(SIGSTOP);
  auto client = server.subscribe();
  CAF_REQUIRE(server.serve.wait_for_log_event("api_client_subscribed"));
  server.serve.send_signal(SIGTERM);
  CHECK_FACTS(client.read_error(), "shutting-down");
  CAF_CHECK_EQUAL(server.serve.wait_for_exit(), 0);
}

CAF_TEST_FIXTURE_SCOPE_END()
