// Fork detection, fork events and the rollback of orphaned blocks.
#define CAF_SUITE forks
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// Leap 3.2.1 continued at the next height after a fork switch, so its client received a block that did not link.
struct unannounced_fork_behavior : replay::node_behavior {
  void on_before_result(replay::client_cursor& cursor, const replay::chain_model& model) override {
    cursor.skip_forks(model);
  }
};

struct forks_fixture : indexer_fixture {
  forks_fixture() { produce_blocks(30); }

  std::vector<std::uint32_t> get_fork_points() {
    std::vector<std::uint32_t> points;
    for (const auto& fork_event : consume_stream().forks) points.push_back(fork_event.block_num);
    return points;
  }
};

using block_num_list = std::vector<std::uint32_t>;

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_thirty_blocks, forks_fixture)

CAF_TEST(a live fork event reports the common ancestor) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  fork_chain(3);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{28});
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a block replaced at the same height is a fork) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  blockchain.roll_back(1);
  produce_blocks(1);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{30});
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a fork while the indexer is stopped rolls back the ABIs of the orphaned branch) {
  blockchain.add_block({.transactions = {{{make_setabi_action("alpha"_n, make_abi_with_fields("orphaned:uint32"))}}},
                        .accounts = {{"alpha"_n, make_abi_with_fields("orphaned:uint32")}}});
  node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  fork_chain(5);
  produce_blocks(20);
  CHECK_CONTAINS(run_command({"recover", "--plan"}).out, "find-common-anchor");
  CAF_CHECK_EQUAL(get_indexed_block(), 32U);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{27});
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a fork while the indexer is disconnected is detected on reconnection) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  blockchain.roll_back(4);
  blockchain.produce_blocks(9);
  node.server.update_content([&](replay::replay_content& content) {
    node.server.disconnect_all();
    blockchain.copy_to_model(content.chain);
  });
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{27});
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a fork that the node does not announce publishes one fork event) {
  node.set_behavior(std::make_shared<unannounced_fork_behavior>());
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  fork_chain(1);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{30});
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(an orphaned branch can become canonical again) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  auto first_branch = blockchain;
  fork_chain(2);
  CAF_REQUIRE(wait_for_block());
  blockchain = first_branch;
  produce_blocks(3);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_fork_points(), (block_num_list{29, 29}));
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(reconnects and restarts publish no fork event) {
  for (int round = 0; round < 3; ++round) {
    auto indexer = start_indexer();
    CAF_REQUIRE(wait_for_block());
    node.server.disconnect_all();
    produce_blocks(2);
    CAF_REQUIRE(wait_for_block());
    indexer.send_signal(SIGTERM);
    CAF_CHECK_EQUAL(indexer.wait_for_exit(), 0);
  }
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{});
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(irreversibleOnly publishes every irreversible block and no fork event) {
  const auto indexer = start_indexer({{"irreversibleOnly", "true"}});
  for (int round = 0; round < 4; ++round) {
    CAF_REQUIRE(wait_for_block(blockchain.get_irreversible_block()));
    fork_chain(4);
    produce_blocks(3);
  }
  CAF_REQUIRE(wait_for_block(blockchain.get_irreversible_block()));
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{});
  CAF_CHECK_EQUAL(describe_mismatch(0, blockchain.get_irreversible_block()), "");
}

CAF_TEST(confirmations suppress shallower forks and publish deeper forks once) {
  const auto indexer = start_indexer({{"confirmations", "3"}});
  CAF_REQUIRE(wait_for_block(28));
  fork_chain(3);
  CAF_REQUIRE(wait_for_block(29));
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{});
  fork_chain(5);
  CAF_REQUIRE(wait_for_block(30));
  CAF_CHECK_EQUAL(get_fork_points(), block_num_list{27});
  CAF_CHECK_EQUAL(describe_mismatch(0, 30), "");
}

CAF_TEST(a fork of an irreversible block is a fatal error) {
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  const auto events_before_fork = read_events();
  fork_chain(12);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 6);
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "fatal_error", "finality-violated"), 1U);
  CHECK_FACTS(indexer.get_stderr(), "irreversible", "windlass reset");
  CAF_CHECK(read_events() == events_before_fork);
}

CAF_TEST_FIXTURE_SCOPE_END()
