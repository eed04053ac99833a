#define CAF_SUITE backpressure
#include <regex>

#include "runtime/redis/checkpoint.hpp"
#include "runtime/redis/entries.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::size_t high_water = 200;
constexpr std::size_t max_events_per_block = 16;

struct backpressure_fixture : indexer_fixture {
  explicit backpressure_fixture(chain::options options = {}) : indexer_fixture{options} {
    settings.insert({{"backpressure.highWater", std::to_string(high_water)}, {"backpressure.lowWater", "100"}});
    produce_blocks(400);
  }

  void create_group(const char* group) { redis.call({"XGROUP", "CREATE", keys.stream, group, "0", "MKSTREAM"}); }

  std::string get_oldest_entry_id() { return redis.call({"XRANGE", keys.stream, "-", "+", "COUNT", "1"})[0][0].text; }
};

/// The reversible tail is 150 blocks, which is several times `high_water`.
struct finality_fixture : backpressure_fixture {
  finality_fixture() : backpressure_fixture{{.finality_lag = 150}} { create_group("reader"); }

  void set_hold(const char* group, std::string_view hold) { redis.call({"HSET", keys.holds, group, hold}); }
  model::checkpoint_record get_checkpoint() {
    return redis::read_checkpoint(redis.get_connection(), keys).value_or(model::checkpoint_record{});
  }

  bool wait_for_event_limit() {
    return wait_until([&] { return run_command({"status", "--json"}).out.contains(R"("pausedBy": "high-water")"); });
  }

  /// Acknowledges the final entries, and leaves a page pending when it reaches a reversible one.
  void consume_final_entries() {
    const auto irreversible = get_checkpoint().irreversible;
    for (const auto* start_id : {"0", ">"}) {
      const auto page =
          redis.call({"XREADGROUP", "GROUP", "reader", "primary", "COUNT", "40", "STREAMS", keys.stream, start_id});
      if (page.is_nil()) return;
      for (const auto& entry : page[0][1].items) {
        model::encoded_events encoded;
        redis::append_events(entry, encoded);
        std::vector<event_summary> events;
        encoded.for_each_payload([&](std::string_view event) { events.push_back(summarize_event(event)); });
        if (events.front().block_num > irreversible) return;
        for (const auto& event : events) consumer.apply_event(event);
        redis.call({"XACK", keys.stream, "reader", entry[0].text});
      }
    }
  }
  bool consume_until_block(std::uint32_t block_num) {
    const auto expected = blockchain.get_expected_events(0, block_num);
    return wait_until([&] {
             consume_final_entries();
             return consumer.retained_events.size() >= expected.size();
           }) &&
           consumer.describe_mismatch(expected).empty();
  }

  consumer_model consumer;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_backpressure, backpressure_fixture)

CAF_TEST(without a consumer the indexer pauses at highWater and exits on a signal) {
  auto indexer = start_indexer();
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water", {"subscription"}));
  CHECK_CONTAINS(run_command({"status", "--json"}).out, R"("heldByGroup": null)");
  CAF_CHECK_GREATER_OR_EQUAL(get_stream_length(), high_water);
  CAF_CHECK_LESS(get_stream_length(), high_water + max_events_per_block);
  indexer.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(describe_mismatch(0, get_indexed_block()), "");
}

CAF_TEST(a consumer receives every event under backpressure in both formats) {
  for (const auto* format : {"json", "msgpack"}) {
    redis.call({"FLUSHALL"});
    create_group("reader");
    auto indexer = start_indexer({{"stream.format", format}, {"stop.after", "401"}});
    consumer_model consumer;
    CAF_REQUIRE(wait_until([&] {
      const bool has_exited = !indexer.is_running();
      CAF_CHECK_LESS(read_events().size(), high_water + max_events_per_block);
      return consume_new_entries("reader", consumer) == 0 && has_exited;
    }));
    CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
  }
}

CAF_TEST(trimming retains pending entries and entries that an idle group has not read) {
  create_group("busy");
  create_group("idle");
  const auto indexer = start_indexer({{"xtrim.intervalMs", "20"}});
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
  const auto first_entry_id = get_oldest_entry_id();
  consumer_model consumer;
  consume_new_entries("busy", consumer);
  const auto entries =
      redis.call({"XREADGROUP", "GROUP", "idle", "primary", "COUNT", "150", "STREAMS", keys.stream, ">"})[0][1];
  CHECK_CONTAINS(run_command({"status"}).out, "backlog.heldByGroup       idle");
  CAF_CHECK_EQUAL(get_oldest_entry_id(), first_entry_id);

  for (std::size_t i = 0; i < entries.items.size(); ++i)
    if (i != 120) redis.call({"XACK", keys.stream, "idle", entries[i][0].text});
  CAF_CHECK(wait_until([&] { return get_oldest_entry_id() == entries[120][0].text; }));
  CAF_CHECK(indexer.wait_for_log_event("backpressure_resumed"));
}

CAF_TEST(the timer trims a stream that is far below highWater) {
  create_group("reader");
  const auto indexer = start_indexer(
      {{"backpressure.highWater", "100000"}, {"backpressure.lowWater", "50000"}, {"xtrim.intervalMs", "50"}});
  CAF_REQUIRE(wait_for_block());
  consumer_model consumer;
  consume_new_entries("reader", consumer);
  CAF_CHECK(wait_until([&] { return get_stream_length() == 0; }));
}

CAF_TEST(nothing is trimmed when xtrim is disabled) {
  create_group("reader");
  const auto indexer = start_indexer({{"xtrim.enabled", "false"}});
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water", {"xtrim"}));
  consumer_model consumer;
  consume_new_entries("reader", consumer);
  redis.call({"XTRIM", keys.stream, "MAXLEN", "0"});
  CAF_CHECK(indexer.wait_for_log_event("backpressure_resumed"));
}

CAF_TEST(the indexer pauses at maxBytes) {
  const auto indexer = start_indexer({{"backpressure.maxBytes", "20000"}});
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "max-bytes", {"backpressure.maxBytes"}));
  CAF_CHECK_LESS(get_stream_length(), 60U);
}

CAF_TEST(maxBytes counts the existing stream when MEMORY is denied or renamed) {
  for (const auto& options : {std::vector<std::string>{"--user", "default", "on", "nopass", "~*", "+@all", "-memory"},
                              std::vector<std::string>{"--rename-command", "MEMORY", ""}}) {
    indexer_fixture restricted_fixture{{}, options};
    restricted_fixture.produce_blocks(400);
    restricted_fixture.settings["backpressure.maxBytes"] = "20000";
    std::vector<std::size_t> stream_lengths;
    for (int run_index = 0; run_index < 2; ++run_index) {
      const auto indexer = restricted_fixture.start_indexer();
      CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "max-bytes"));
      stream_lengths.push_back(restricted_fixture.get_stream_length());
    }
    CAF_CHECK_LESS(stream_lengths[0], 60U);
    CAF_CHECK_EQUAL(stream_lengths[1], stream_lengths[0]);
  }
}

CAF_TEST(indexing works when INFO has no maxmemory fields) {
  // The proxy renames the fields instead of removing them, so that each reply keeps its length.
  const net::server redacting_proxy{
      {"127.0.0.1", 0}, [&](net::stream& client, const cancellation_ptr& cancellation) {
        net::stream upstream{redis.get_connection_options().url,
                             {.timeout = test_timeout, .cancellation = cancellation}};
        client.set_timeout(test_timeout);
        const std::jthread request_forwarder{[&] {
          ignore_errors([&] {
            while (true) {
              upstream.write(client.peek());
              client.consume(client.peek().size());
            }
          });
          cancellation->cancel();
        }};
        while (true) {
          client.write(std::regex_replace(std::string{upstream.peek()}, std::regex{"maxmemory"}, "redacted_"));
          upstream.consume(upstream.peek().size());
        }
      }};
  const auto indexer = start_indexer({{"redis.url", fmt::format("redis://127.0.0.1:{}", redacting_proxy.get_port())}});
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
  CAF_CHECK_EQUAL(describe_mismatch(0, get_indexed_block()), "");
}

CAF_TEST(a pause suspends acknowledgements and is not reported as a stall) {
  struct counting_behavior : replay::node_behavior {
    void send_result(net::websocket& client, const replay::outgoing_result& result) override {
      ++sent_count;
      node_behavior::send_result(client, result);
    }
    std::atomic<std::size_t> sent_count = 0;
  };
  const auto behavior = std::make_shared<counting_behavior>();
  node.set_behavior(behavior);
  const block_content large_block{
      .rows = {{.code = "alpha"_n, .table = "blob"_n, .key = 1, .value = std::string(100'000, 'x')}}};
  for (int i = 0; i < 900; ++i) blockchain.add_block(large_block);  // Exceeds the credit window and the socket buffers.
  node.serve_branch(blockchain);
  const auto indexer = start_indexer({{"ship.timeoutMs", "400"}, {"logger.progressSeconds", "2"}});
  CAF_REQUIRE(indexer.wait_for_log_event("progress", {}, {"paused"}));
  CAF_CHECK_LESS(behavior->sent_count.load(), std::size_t{blockchain.get_head().position.num} - 200);
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "epoch_failed"), 0U);
}

CAF_TEST(a fork at zero credit publishes at most one fork event) {
  settings.merge(setting_map{{"backpressure.pollMs", "10"}});
  create_group("reader");
  const auto indexer = start_indexer();
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
  fork_chain(3);
  consumer_model consumer;
  CAF_REQUIRE(wait_until([&] { return consume_new_entries("reader", consumer) == 0 && get_indexed_block() == 402; }));
  consume_new_entries("reader", consumer);
  CAF_CHECK_LESS_OR_EQUAL(consumer.forks.size(), 1U);
  CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
}

CAF_TEST(with keepEvents a stream without a group is trimmed and never stays paused) {
  const std::vector<row_spec> rows(600,
                                   {.code = "alpha"_n, .table = "blob"_n, .key = 1, .value = std::string(200, 'x')});
  for (int i = 0; i < 20; ++i) blockchain.add_block({.rows = rows});
  produce_blocks(1);
  settings["xtrim.intervalMs"] = "50";
  for (const auto* format : {"json", "msgpack"}) {
    // The kept entries fit, or exceed lowWater, highWater, half of maxBytes, or Redis's memory.
    for (const auto& [keep_count, low, high, max_bytes, max_memory] :
         std::initializer_list<std::tuple<std::size_t, int, int, int, const char*>>{
             {99, 100, 2000, 1 << 30, "0"},
             {99, 100, 101, 1 << 30, "0"},
             {9000, 9001, 20'000, 400'000, "0"},
             {19'000, 19'001, 20'000, 1 << 30, "5mb"}}) {
      redis.call({"FLUSHALL"});
      redis.call({"CONFIG", "SET", "maxmemory", max_memory});
      const auto indexer = start_indexer({{"stream.format", format},
                                          {"xtrim.keepEvents", std::to_string(keep_count)},
                                          {"backpressure.lowWater", std::to_string(low)},
                                          {"backpressure.highWater", std::to_string(high)},
                                          {"backpressure.maxBytes", std::to_string(max_bytes)}});
      CAF_REQUIRE(wait_for_block());
      if (high != 2000) continue;
      CAF_CHECK(wait_until([&] { return read_events().size() < keep_count + limits::msgpack_entry_events; }));
      CAF_CHECK_GREATER_OR_EQUAL(read_events().size(), keep_count);
    }
  }
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST_FIXTURE_SCOPE(with_slow_finality, finality_fixture)

CAF_TEST(an irreversible hold ends a pause and only final events cause the next one) {
  set_hold("deleted-group", "irreversible");
  const auto indexer = start_indexer();
  CAF_REQUIRE(consume_until_block(251));
  CAF_REQUIRE(wait_for_event_limit());
  CAF_CHECK_LESS(get_stream_length(), high_water + max_events_per_block);
  set_hold("reader", "irreversible");
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_GREATER(blockchain.get_expected_events(252).size(), 2 * high_water);

  // The consumer is stopped while finality advances one block at a time.
  const auto get_unread_count = [&] { return get_checkpoint().final_event_count - consumer.retained_events.size(); };
  while (get_unread_count() < high_water - max_events_per_block) {
    produce_blocks(1);
    CAF_REQUIRE(wait_for_block());
  }
  produce_blocks(30);
  CAF_REQUIRE(wait_until([&] { return get_unread_count() >= high_water; }));
  CAF_REQUIRE(wait_for_event_limit());
  CAF_CHECK_LESS(get_indexed_block(), blockchain.get_head().position.num);
  CAF_CHECK(consume_until_block(blockchain.get_irreversible_block()));
}

CAF_TEST(a msgpack stream with an irreversible hold advances with lowWater 0 and across a restart) {
  set_hold("reader", "irreversible");
  for (int run_index = 0; run_index < 2; ++run_index) {
    auto indexer = start_indexer({{"stream.format", "msgpack"}, {"backpressure.lowWater", "0"}});
    CAF_REQUIRE(consume_until_block(blockchain.get_irreversible_block()));
    CAF_REQUIRE(wait_for_block());
    blockchain.produce_blocks(200);
    indexer.send_signal(SIGTERM);
    CAF_REQUIRE_EQUAL(indexer.wait_for_exit(), 0);
    node.serve_branch(blockchain);
  }
}

CAF_TEST(a numeric hold suspends highWater until its block is irreversible) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
  set_hold("reader", "200");
  CAF_REQUIRE(wait_until([&] { return count_log_events(indexer.get_stdout(), "backpressure_paused") == 2; }));
  CAF_CHECK_EQUAL(get_checkpoint().irreversible, 200U);
}

CAF_TEST_FIXTURE_SCOPE_END()
