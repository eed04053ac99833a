// Nodes that are unreachable, slow, lagging, faulty or on another chain.
#define CAF_SUITE nodes
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/node_behaviors.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

using replay::outgoing_result;

/// `ship.url` lists `faulty_node` first and the base fixture's `node` second.
struct two_nodes_fixture : indexer_fixture {
  two_nodes_fixture() {
    produce_blocks(40);
    faulty_node.serve_branch(blockchain);
    settings["ship.url"] = fmt::format("[{}, {}]", faulty_node.get_url(), node.get_url());
    settings["ship.timeoutMs"] = "500";
  }

  /// Checks that indexing completes, and returns the message of the first epoch failure with `code` and `facts`.
  std::string check_failover(std::string_view code, const fact_list& facts = {}) {
    const auto run = run_indexer();
    CAF_CHECK_EQUAL(run.status, 0);
    CAF_CHECK_EQUAL(describe_mismatch(), "");
    CAF_CHECK(consume_stream().forks.empty());
    const auto messages = get_log_messages(run.out, "epoch_failed", code, facts);
    if (messages.empty()) CAF_FAIL("no epoch_failed event has the expected code and facts:\n" << run.out);
    return messages.front();
  }

  simulated_node faulty_node{blockchain};
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_two_nodes, two_nodes_fixture)

CAF_TEST(the indexer fails over from an unreachable node) {
  settings["ship.url"] = fmt::format("[ws://127.0.0.1:{}, {}]", find_free_port(), node.get_url());
  check_failover("node-unreachable");
}

CAF_TEST(a backfill opens one connection per node and fails over when its node crashes) {
  std::atomic<int> faulty_connection_count = 0;
  std::atomic<int> healthy_connection_count = 0;
  const auto make_connection_counter = [](std::atomic<int>& connection_count) {
    return [&connection_count] {
      ++connection_count;
      return [](proxy::direction, std::string_view) { return proxy::forwarding_action{}; };
    };
  };
  faulty_node.set_behavior(std::make_shared<result_editor>([](outgoing_result& result) {
    if (is_block(result, 20)) throw operation_error{error_kind::interrupted, "simulated node crash"};
    return true;
  }));
  const proxy faulty_proxy{faulty_node.server.get_port(), make_connection_counter(faulty_connection_count)};
  const proxy healthy_proxy{node.server.get_port(), make_connection_counter(healthy_connection_count)};
  settings["ship.url"] =
      fmt::format("[ws://127.0.0.1:{}, ws://127.0.0.1:{}]", faulty_proxy.get_port(), healthy_proxy.get_port());
  CAF_REQUIRE_EQUAL(run_command({"backfill", "--from", "1", "--to", "30", "--job", "old"}).status, 0);
  CAF_CHECK_EQUAL(faulty_connection_count.load(), 1);
  CAF_CHECK_EQUAL(healthy_connection_count.load(), 1);
  keys = {"", blockchain.id, "old"};
  CAF_CHECK_EQUAL(describe_mismatch(1, 30), "");
}

CAF_TEST(the indexer fails over from a node that accepts the connection and sends nothing) {
  const net::listener unresponsive_listener{{"127.0.0.1", 0}};
  settings["ship.url"] = fmt::format("[ws://127.0.0.1:{}, {}]", unresponsive_listener.get_port(), node.get_url());
  check_failover("node-unreachable", {"500"});
}

CAF_TEST(the indexer fails over from a node that stops responding) {
  const proxy delaying_proxy{faulty_node.server.get_port(), [] {
                               return [request_bytes = std::size_t{0}](proxy::direction traffic_direction,
                                                                       std::string_view bytes) mutable {
                                 if (traffic_direction == proxy::direction::to_client)
                                   return proxy::forwarding_action{};
                                 request_bytes += bytes.size();
                                 return proxy::forwarding_action{.delay = milliseconds{request_bytes > 250 ? 1500 : 0}};
                               };
                             }};
  settings["ship.url"] = fmt::format("[ws://127.0.0.1:{}, {}]", delaying_proxy.get_port(), node.get_url());
  produce_blocks(5);
  // Only the other kinds of stall report the node's head, block 41.
  CAF_CHECK(!has_facts(check_failover("node-stalled", {"500"}), {"41"}));
}

CAF_TEST(the indexer fails over from a node that responds but sends no block) {
  faulty_node.set_behavior(
      std::make_shared<result_editor>([](outgoing_result& result) { return result.header.block->num < 20; }));
  check_failover("node-stalled", {"41", "20", "500"});
}

CAF_TEST(the indexer fails over from a node whose head does not advance with the chain) {
  produce_blocks(10);
  check_failover("node-stalled", {"41", "51"});
}

CAF_TEST(a halted chain is not a stall) {
  const auto indexer = start_indexer({{"logger.progressSeconds", "2"}});
  CAF_REQUIRE(indexer.wait_for_log_event("progress", {}, {"41", "0"}));
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "epoch_failed"), 0U);
}

CAF_TEST(a node behind the checkpoint causes no fork) {
  produce_blocks(10);
  CAF_REQUIRE_EQUAL(run_indexer({{"ship.url", node.get_url()}}).status, 0);
  produce_blocks(10);
  check_failover("node-behind");
}

CAF_TEST(a node that pruned the next block causes a failover or as the only node an error with its ranges) {
  CAF_REQUIRE_EQUAL(run_indexer({{"stop.after", "10"}}).status, 0);
  faulty_node.server.update_content([](replay::replay_content& content) { content.chain.prune_blocks(30); });
  const auto single_node_run = run_indexer({{"ship.url", faulty_node.get_url()}});
  CHECK_FATAL_ERROR(single_node_run, "node-lacks-range", "11", "30", "41", "traces", "deltas");
  check_failover("node-lacks-range");
}

CAF_TEST(the indexer fails over from a node whose trace log is disabled) {
  faulty_node.set_behavior(std::make_shared<status_editor>([](model::node_status& status) { status.traces = {}; }));
  check_failover("node-lacks-range");
}

CAF_TEST(missing traces or deltas are never treated as an empty block) {
  for (const std::size_t part_index : {1U, 2U}) {
    redis.call({"FLUSHALL"});
    faulty_node.set_behavior(std::make_shared<result_editor>([=](outgoing_result& result) {
      result.requested_parts.at(part_index) = !is_block(result, 25);
      return true;
    }));
    CAF_CHECK_EQUAL(run_indexer({{"ship.url", faulty_node.get_url()}, {"reconnect.maxAttempts", "2"}}).status, 1);
    CAF_CHECK_EQUAL(get_indexed_block(), 24U);
    const auto message = check_failover("data-missing", {"25"});
    // The message names both logs with their ranges, and the missing log a second time.
    CAF_CHECK_EQUAL(count_occurrences(part_index == 1 ? "traces" : "deltas", message), 2U);
  }
}

CAF_TEST(a truncated block does not affect earlier blocks and is read from another node) {
  faulty_node.set_behavior(std::make_shared<result_editor>([](outgoing_result& result) {
    if (!is_block(result, 25)) return true;
    auto truncated_block = *result.block;
    truncated_block.parts[1] = std::string{"\x05\x00garbage", 9};
    result.block = std::make_shared<replay::stored_block>(truncated_block);
    return true;
  }));
  check_failover("malformed", {"25"});
}

CAF_TEST(the chain id is checked on every connection) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  faulty_node.server.update_content(
      [](replay::replay_content& content) { content.chain.chain_id = compute_sha256("another"); });
  produce_blocks(3);
  faulty_node.server.disconnect_all();
  CAF_REQUIRE(wait_for_block());
  node.server.disconnect_all();
  CAF_REQUIRE(indexer.wait_for_log_event("epoch_failed", "wrong-chain"));
  produce_blocks(3);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST_FIXTURE_SCOPE(with_one_node, indexer_fixture)

CAF_TEST(a block skipped with an empty result is fetched again) {
  produce_blocks(30);
  node.set_behavior(std::make_shared<result_editor>([has_skipped = false](outgoing_result& result) mutable {
    if (is_block(result, 12) && !has_skipped) {
      has_skipped = true;
      result = {{result.header.head, result.header.irreversible}};
    }
    return true;
  }));
  CAF_CHECK_EQUAL(get_log_messages(run_indexer().out, "epoch_failed", "unlinked-block", {"13", "12"}).size(), 1U);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(a long sequence of empty results never exhausts the credit) {
  // For a request from block 1, a node that started from a snapshot consumes one credit for each missing block.
  struct start_at_block_one_behavior : replay::node_behavior {
    void on_request(ship::blocks_request& request) override { request.start_block_num = 1; }
  };
  indexer_fixture snapshot_fixture{{.first_block = 2 * limits::window_blocks}};
  snapshot_fixture.produce_blocks(10);
  snapshot_fixture.node.set_behavior(std::make_shared<start_at_block_one_behavior>());
  CAF_CHECK_EQUAL(snapshot_fixture.run_indexer().status, 0);
  CAF_CHECK_EQUAL(snapshot_fixture.describe_mismatch(), "");
}

CAF_TEST(a status that lags the logs and a start beyond the head cause no fork) {
  produce_blocks(20);
  node.set_behavior(std::make_shared<status_editor>(
      [&](model::node_status& status) { status.head = blockchain.get_block(19)->position; }));
  const auto indexer = start_indexer({{"start.from", "25"}, {"chain.url", node.get_api_url()}});
  CAF_REQUIRE(indexer.wait_for_log_event("journal_entry", "backfill", {"25"}));
  node.server.update_content([&](replay::replay_content& content) {
    blockchain.produce_blocks(10);
    blockchain.copy_to_model(content.chain);
  });
  CAF_REQUIRE(wait_for_block());
  const auto consumer = consume_stream();
  CAF_CHECK(consumer.forks.empty());
  CAF_CHECK_EQUAL(consumer.retained_events.size(), blockchain.get_expected_events(25).size());
}

CAF_TEST(connections closed at random offsets leave the stream consistent) {
  produce_blocks(300);
  random_engine random{7};
  const proxy disconnecting_proxy{node.server.get_port(), [&] {
                                    return
                                        [remaining_bytes = get_handshake().size() + get_random_below(random, 12'000)](
                                            proxy::direction traffic_direction, std::string_view bytes) mutable {
                                          if (traffic_direction == proxy::direction::to_server)
                                            return proxy::forwarding_action{};
                                          if (bytes.size() >= remaining_bytes)
                                            return proxy::forwarding_action{.close_after_bytes = remaining_bytes};
                                          remaining_bytes -= bytes.size();
                                          return proxy::forwarding_action{};
                                        };
                                  }};
  const auto run = run_indexer({{"ship.url", fmt::format("ws://127.0.0.1:{}", disconnecting_proxy.get_port())}});
  CAF_CHECK_EQUAL(run.status, 0);
  CAF_CHECK_GREATER(split_lines(run.out).size(), 30U);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(the settings must provide the chain id if the node does not report it) {
  node.server.update_content([](replay::replay_content& content) { content.chain.chain_id.reset(); });
  CHECK_FATAL_ERROR(run_indexer(), "invalid-config", "chain.id", "chain.url");
  CAF_CHECK_EQUAL(run_indexer({{"chain.id", keys.chain_id_hex}}).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(an unsupported protocol is rejected with the name of the type that differs) {
  node.server.update_content([](replay::replay_content& content) {
    content.handshake.replace(content.handshake.find("action_receipt?"), 15, "action_receipt");
  });
  const auto run = run_indexer();
  CHECK_FATAL_ERROR(run, "unsupported-protocol", "action_trace_v0");
}

CAF_TEST_FIXTURE_SCOPE_END()
