// Failover to another node or to a standby, and the processes that are rejected as standbys.
#define CAF_SUITE failover
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/node_behaviors.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// Reports a fixed last irreversible block, like a node that is partitioned with a minority of the producers.
struct stalled_finality_behavior : replay::node_behavior {
  explicit stalled_finality_behavior(const model::block_position& block) : irreversible{block} {}
  void send_status(net::websocket& client, const model::node_status& status) override {
    auto edited = status;
    edited.irreversible = irreversible;
    client.write(ship::pack_message(edited));
  }
  void send_result(net::websocket& client, const replay::outgoing_result& result) override {
    auto edited = result;
    edited.header.irreversible = irreversible;
    client.write(edited.pack_result());
  }
  model::block_position irreversible;
};

struct failover_fixture : indexer_fixture {
  failover_fixture() {
    produce_blocks(30);
    other_node->serve_branch(blockchain);
    settings["ship.timeoutMs"] = "500";
  }

  bool is_leader(const process& indexer) {
    return redis.call({"GET", keys.lease}).text.contains(fmt::format(":{}:", indexer.get_pid()));
  }

  std::optional<simulated_node> other_node{blockchain};
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_two_nodes, failover_fixture)

CAF_TEST(a leader without a reachable node hands over the lease to a standby that starts later) {
  const auto leader = start_indexer(
      {{"ship.url", other_node->get_url()}, {"lease.ttlMs", "600000"}, {"reconnect.backoffSeconds", "[600]"}});
  CAF_REQUIRE(wait_for_block());
  other_node.reset();
  CAF_REQUIRE(leader.wait_for_log_event("epoch_failed", "node-unreachable"));
  produce_blocks(5);
  const auto standby = start_indexer();
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK(leader.wait_for_log_event("lease_handed_over"));
  CAF_CHECK(is_leader(standby));
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(a leader whose only node is stalled hands over to a standby whose node is advancing) {
  const auto leader = start_indexer({{"ship.url", other_node->get_url()}});
  CAF_REQUIRE(wait_for_block());
  const auto standby = start_indexer();
  CAF_REQUIRE(standby.wait_for_log_event("journal_entry", "wait"));
  produce_blocks(5);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK(leader.wait_for_log_event("epoch_failed", "node-stalled"));
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(the indexer fails over from a node whose head advances without finality) {
  other_node->set_behavior(
      std::make_shared<stalled_finality_behavior>(blockchain.get_block(blockchain.get_irreversible_block())->position));
  const auto indexer = start_indexer({{"ship.url", fmt::format("[{}, {}]", other_node->get_url(), node.get_url())}});
  CAF_REQUIRE(wait_for_block());
  CAF_REQUIRE(wait_until([&] {
    blockchain.produce_blocks(1);
    other_node->serve_branch(blockchain);
    node.serve_branch(blockchain);
    wait_for_block();
    return count_log_events(indexer.get_stdout(), "epoch_failed", "node-stalled") > 0;
  }));
  produce_blocks(1);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(redis.call({"HGET", keys.checkpoint, "irreversible"}).text,
                  std::to_string(blockchain.get_irreversible_block()));
}

CAF_TEST(a lagging node is retried for as long as it advances) {
  auto lagging_chain = blockchain;
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  produce_blocks(1);
  auto height = lagging_chain.get_head().position.num;
  other_node->set_behavior(std::make_shared<status_editor>([&](model::node_status& status) {
    ++height;
    status.head = blockchain.get_block(std::min(height, blockchain.get_head().position.num))->position;
    status.irreversible = blockchain.get_block(status.head.num - 8)->position;
  }));
  other_node->serve_branch(blockchain);
  const auto run = run_indexer({{"ship.url", other_node->get_url()}, {"reconnect.maxAttempts", "3"}});
  CAF_CHECK_EQUAL(run.status, 0);
  CAF_CHECK_GREATER(count_log_events(run.out, "epoch_failed", "node-behind"), 20U);

  produce_blocks(1);
  const simulated_node stalled_node{lagging_chain};
  const auto failed_run = run_indexer({{"ship.url", stalled_node.get_url()}, {"reconnect.maxAttempts", "3"}});
  CAF_CHECK_EQUAL(count_log_events(failed_run.out, "fatal_error", "node-behind"), 1U);
}

CAF_TEST(a process with a different filter is rejected while the leader is running) {
  auto leader = start_indexer();
  CAF_REQUIRE(wait_for_block());
  for (const auto& filter_settings :
       {setting_map{{"publish.contracts", "[alpha]"}}, setting_map{{"irreversibleOnly", "true"}}}) {
    auto rejected = start_indexer(filter_settings);
    CAF_CHECK_EQUAL(rejected.wait_for_exit(), 1);
    CAF_CHECK_EQUAL(count_log_events(rejected.get_stdout(), "fatal_error", "filter-mismatch"), 1U);
  }
  CAF_CHECK(is_leader(leader));

  leader.send_signal(SIGKILL);
  const auto replacement = start_indexer({{"publish.contracts", "[alpha]"}});
  CAF_CHECK(replacement.wait_for_log_event("journal_entry", "policy"));
}

CAF_TEST(with the change filter flag a process takes over and a standby with the old filter is rejected) {
  auto leader = start_indexer();
  CAF_REQUIRE(wait_for_block());
  auto old_standby = start_indexer();
  CAF_REQUIRE(old_standby.wait_for_log_event("journal_entry", "wait"));
  const process successor{{get_program_path("windlass"), "start", "--change-filter", "--config",
                           write_config({{"publish.contracts", "[alpha]"}})}};
  CAF_REQUIRE(successor.wait_for_log_event("journal_entry", "wait"));
  old_standby.send_signal(SIGSTOP);
  leader.send_signal(SIGTERM);
  CAF_REQUIRE(successor.wait_for_log_event("journal_entry", "policy"));
  old_standby.send_signal(SIGCONT);
  CAF_CHECK_EQUAL(old_standby.wait_for_exit(), 1);
  CAF_CHECK_EQUAL(count_log_events(old_standby.get_stdout(), "fatal_error", "filter-mismatch"), 1U);
}

CAF_TEST(a backfill waits for finality and fails if it is interrupted) {
  const auto last_block = blockchain.get_head().position.num;
  const std::vector<std::string> backfill_arguments{"backfill", "--from", "1", "--to", std::to_string(last_block),
                                                    "--job",    "past"};
  keys = {"", blockchain.id, "past"};
  auto arguments = backfill_arguments;
  arguments.insert(arguments.begin(), get_program_path("windlass"));
  arguments.insert(arguments.end(), {"--config", write_config()});
  process interrupted_backfill{arguments};
  CAF_REQUIRE(interrupted_backfill.wait_for_log_event("waiting_for_finality"));
  CAF_REQUIRE(wait_for_block(blockchain.get_irreversible_block()));
  interrupted_backfill.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(interrupted_backfill.wait_for_exit(), 1);
  CAF_CHECK_EQUAL(count_log_events(interrupted_backfill.get_stdout(), "fatal_error", "interrupted"), 1U);

  fork_chain(3);
  produce_blocks(10);
  CAF_CHECK_EQUAL(run_command(backfill_arguments).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(1, last_block), "");
  CAF_CHECK_EQUAL(count_log_events(run_command(backfill_arguments, {{"publish.contracts", "[alpha]"}}).out,
                                   "fatal_error", "refused"),
                  1U);
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST_FIXTURE_SCOPE_END()
