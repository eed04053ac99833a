// A Redis that is slow, full, read-only, misconfigured or behind a faulty connection.
#define CAF_SUITE redis_faults
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

using direction = proxy::direction;

struct redis_faults_fixture : indexer_fixture {
  redis_faults_fixture() { produce_blocks(30); }
};

bool is_exec(direction traffic_direction, std::string_view bytes) {
  return traffic_direction == direction::to_server && bytes.contains("\r\nEXEC\r\n");
}

std::string get_redis_url(const proxy& redis_proxy) {
  return fmt::format("redis://127.0.0.1:{}", redis_proxy.get_port());
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_thirty_blocks, redis_faults_fixture)

CAF_TEST(a lost reply to EXEC causes no duplicates) {
  std::atomic<int> replies_to_drop = 3;
  const proxy redis_proxy{redis.get_port(), [&] {
                            return [&, is_executing = std::make_shared<std::atomic<bool>>()](
                                       direction traffic_direction, std::string_view bytes) {
                              if (is_exec(traffic_direction, bytes)) *is_executing = true;
                              if (traffic_direction == direction::to_server || !*is_executing)
                                return proxy::forwarding_action{};
                              const int remaining_count = replies_to_drop.fetch_sub(1);
                              return remaining_count > 0 ? proxy::forwarding_action{.close_after_bytes = 0}
                                                         : proxy::forwarding_action{};
                            };
                          }};
  const auto indexer = start_indexer({{"redis.url", get_redis_url(redis_proxy)}});
  for (int round = 0; round < 5; ++round) {
    produce_blocks(3);
    CAF_REQUIRE(wait_for_block());
  }
  CAF_CHECK(indexer.wait_for_log_event("epoch_failed", "redis-unreachable"));
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(an EXEC that arrives after its timeout has no effect) {
  std::atomic<bool> should_delay_exec = true;
  const proxy redis_proxy{redis.get_port(), [&] {
                            return [&](direction traffic_direction, std::string_view bytes) {
                              if (!is_exec(traffic_direction, bytes)) return proxy::forwarding_action{};
                              const bool is_first_exec = should_delay_exec.exchange(false);
                              return proxy::forwarding_action{.delay = milliseconds{is_first_exec ? 1500 : 0}};
                            };
                          }};
  const auto get_exec_statistics = [&] { return redis.get_connection().read_info("commandstats")["cmdstat_exec"]; };
  // The node sends no blocks after the first request, so that only the fence can reject the delayed commit.
  struct first_request_only_behavior : replay::node_behavior {
    void on_request(ship::blocks_request& request) override {
      ++request_count;
      if (request_count > 1 && !serves_all_requests) request.end_block_num = 0;
    }
    int request_count = 0;
    std::atomic<bool> serves_all_requests = false;
  };
  const auto behavior = std::make_shared<first_request_only_behavior>();
  node.set_behavior(behavior);
  const auto indexer = start_indexer({{"redis.url", get_redis_url(redis_proxy)}, {"redis.timeoutMs", "300"}});
  CAF_REQUIRE(indexer.wait_for_log_event("epoch_failed", "redis-unreachable", {"300"}));
  CAF_REQUIRE(wait_until([&] { return !get_exec_statistics().empty(); }));
  CAF_CHECK_EQUAL(get_stream_length(), 0U);

  behavior->serves_all_requests = true;
  node.server.disconnect_all();
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a small maxmemory slows the stream and loses nothing) {
  produce_blocks(3000);
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
  redis.call({"CONFIG", "SET", "maxmemory", "3mb"});
  for (const auto* backpressure_enabled : {"true", "false"}) {
    auto indexer = start_indexer({{"stop.after", std::to_string(blockchain.get_head().position.num)},
                                  {"backpressure.enabled", backpressure_enabled}});
    const auto first_block = get_indexed_block() + 1;
    consumer_model consumer;
    CAF_REQUIRE(wait_until([&] {
      const bool has_exited = !indexer.is_running();
      return consume_new_entries("reader", consumer) == 0 && has_exited;
    }));
    CAF_CHECK_EQUAL(indexer.wait_for_exit(), 0);
    CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events(first_block)), "");
    produce_blocks(3000);
  }
}

CAF_TEST(the indexer waits while Redis is full or read only) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  redis.call({"REPLICAOF", "127.0.0.1", std::to_string(find_free_port())});
  produce_blocks(5);
  CAF_REQUIRE(indexer.wait_for_log_event("epoch_failed", "redis-unavailable", {"READONLY"}));
  redis.call({"REPLICAOF", "NO", "ONE"});
  CAF_REQUIRE(wait_for_block());

  redis.call({"CONFIG", "SET", "maxmemory", "1"});
  produce_blocks(5);
  CAF_REQUIRE(wait_until([&] {
    const auto log = indexer.get_stdout();
    return count_log_events(log, "epoch_failed", "redis-out-of-memory") > 0 ||
           count_log_events(log, "backpressure_paused", "redis-memory") > 0;
  }));
  redis.call({"CONFIG", "SET", "maxmemory", "0"});
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(the indexer waits while Redis is loading) {
  indexer_fixture slow_fixture{
      {}, {"--key-load-delay", "20000", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no"}};
  for (int i = 0; i < 50; ++i) slow_fixture.redis.call({"SET", std::to_string(i), std::string(2000, 'x')});
  slow_fixture.redis.call({"SAVE"});
  slow_fixture.redis.kill();
  const auto indexer = slow_fixture.start_indexer();
  CAF_REQUIRE(indexer.wait_for_log_event("epoch_failed", "redis-unreachable"));
  slow_fixture.redis.start();
  CAF_CHECK(indexer.wait_for_log_event("epoch_failed", "redis-unavailable", {"LOADING"}));
  CAF_REQUIRE(slow_fixture.wait_for_block());
  CAF_CHECK_EQUAL(slow_fixture.describe_mismatch(), "");
}

CAF_TEST(a wrong password is fatal immediately and is not logged) {
  redis.call({"CONFIG", "SET", "requirepass", "correct-hunter2"});
  for (const auto* password : {"", "wrong-hunter2"}) {
    const auto run = run_indexer({{"redis.password", password}});
    CHECK_FATAL_ERROR(run, "redis-auth", "redis.password");
    CAF_CHECK_EQUAL((run.out + run.err).find("hunter2"), std::string::npos);
  }
  CAF_CHECK_EQUAL(run_indexer({{"redis.password", "correct-hunter2"}}).status, 0);
}

CAF_TEST(an ACL that denies MULTI causes no write outside a transaction) {
  redis.call({"ACL", "SETUSER", "default", "-multi"});
  CAF_CHECK_EQUAL(count_log_events(run_indexer().out, "fatal_error", "redis-auth"), 1U);
  CAF_CHECK_EQUAL(redis.call({"EXISTS", keys.stream, keys.checkpoint}).number, 0);
}

CAF_TEST(a key of the wrong type aborts the entire commit) {
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  redis.call({"SET", keys.blocks, "wrong type"});
  produce_blocks(5);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 1);
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "fatal_error", "redis-misconfigured"), 1U);
  CHECK_FACTS(indexer.get_stderr(), keys.blocks, "string", "zset");
  CAF_CHECK_EQUAL(describe_mismatch(0, 31), "");
  redis.call({"DEL", keys.blocks});
  CAF_CHECK_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a maxmemory policy that could evict index keys is rejected) {
  redis.call({"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"});
  CHECK_FATAL_ERROR(run_indexer(), "redis-misconfigured", "maxmemory-policy", "allkeys-lru");
  CAF_CHECK_EQUAL(redis.call({"EXISTS", keys.stream, keys.checkpoint}).number, 0);

  redis.call({"CONFIG", "SET", "maxmemory-policy", "volatile-lru"});
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  redis.call({"CONFIG", "SET", "maxmemory-policy", "allkeys-random"});
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 1);
}

CAF_TEST_FIXTURE_SCOPE_END()
