// Block results and status ranges that are incomplete or inconsistent.
#define CAF_SUITE block_data
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/node_behaviors.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

using replay::outgoing_result;

std::shared_ptr<result_editor> omit_signed_blocks() {
  return std::make_shared<result_editor>([](outgoing_result& result) {
    result.requested_parts[0] = result.header.block->num <= 2;
    return true;
  });
}

/// Makes the node's history begin at `block_num`, a block with the deltas of `content` and no traces.
void begin_history_at(simulated_node& node, const chain& blocks, std::uint32_t block_num,
                      const block_content& content) {
  auto first_block = *blocks.get_block(block_num);
  first_block.previous.reset();
  first_block.parts = {std::nullopt, std::nullopt, pack_deltas(content)};
  node.server.update_content([&](replay::replay_content& node_content) {
    node_content.chain = {};
    node_content.chain.chain_id = blocks.id;
    node_content.chain.apply_block(std::make_shared<replay::stored_block>(first_block));
    for (auto next_block_num = block_num + 1; next_block_num <= blocks.get_head().position.num; ++next_block_num)
      node_content.chain.apply_block(blocks.get_block(next_block_num));
  });
}

std::size_t count_fatal_errors(const run_result& run, std::string_view code) {
  return count_log_events(run.out, "fatal_error", code);
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_one_node, indexer_fixture)

CAF_TEST(a capture yields the same events without signed blocks) {
  auto capture = replay::replay_content::load_capture(get_source_path("tests/fixtures/features.ship.gz"), true);
  keys = {"", capture.chain.chain_id.value()};
  const auto last_block = std::to_string(capture.chain.get_head().position.num);
  replay::replay_server server{{"127.0.0.1", 0}, std::move(capture)};
  const setting_map replay_settings{{"ship.url", fmt::format("ws://127.0.0.1:{}", server.get_port())},
                                    {"stop.after", last_block}};
  CAF_REQUIRE_EQUAL(run_indexer(replay_settings).status, 0);
  const auto expected = read_events();

  redis.call({"FLUSHALL"});
  server.update_content([](replay::replay_content& content) { content.behavior = omit_signed_blocks(); });
  CAF_REQUIRE_EQUAL(run_indexer(replay_settings).status, 0);
  CAF_CHECK(read_events() == expected);
}

CAF_TEST(a block without any timestamp fails with the missing data error) {
  produce_blocks(10);
  node.set_behavior(omit_signed_blocks());
  CAF_CHECK_EQUAL(count_fatal_errors(run_indexer({{"reconnect.maxAttempts", "2"}}), "data-missing"), 1U);
  CAF_CHECK_EQUAL(get_indexed_block(), 2U);
}

CAF_TEST(a last irreversible block of another branch does not make an orphaned block final) {
  for (const int offset : {2, 0, -1}) {
    redis.call({"FLUSHALL"});
    produce_blocks(12);
    const auto head_block_num = blockchain.get_head().position.num;
    node.set_behavior(std::make_shared<result_editor>([=](outgoing_result& result) {
      if (is_block(result, head_block_num) && result.header.head.num == head_block_num)
        result.header.irreversible = {static_cast<std::uint32_t>(static_cast<int>(head_block_num) + offset),
                                      compute_sha256("other")};
      return true;
    }));
    CAF_REQUIRE_EQUAL(run_indexer().status, 0);
    fork_chain(3);
    CAF_CHECK_EQUAL(run_indexer().status, 0);
    CAF_CHECK_EQUAL(describe_mismatch(), "");
  }
}

CAF_TEST(a pruned state log that begins one block before the trace log is not treated as a snapshot) {
  produce_blocks(30);
  for (const auto& content : {block_content{}, block_content{.accounts = {{"newaccount"_n, ""}}}}) {
    redis.call({"FLUSHALL"});
    begin_history_at(node, blockchain, 20, content);
    CHECK_FATAL_ERROR(run_indexer(), "no-abi-source", "windlass abi import");
    const setting_map api_settings{{"chain.url", node.get_api_url()}};
    auto start_block_settings = api_settings;
    start_block_settings["start.from"] = "20";
    CAF_CHECK_EQUAL(count_fatal_errors(run_indexer(start_block_settings), "node-lacks-range"), 1U);
    CAF_REQUIRE_EQUAL(run_indexer(api_settings).status, 0);
    CAF_CHECK_EQUAL(redis.call({"HGET", keys.checkpoint, "from_whole_state"}).text, "0");
    CAF_CHECK_EQUAL(consume_stream().retained_events.size(), blockchain.get_expected_events(21).size());
  }
}

CAF_TEST(a node whose snapshot immediately follows the checkpoint is rejected for its range) {
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer({{"stop.after", "19"}}).status, 0);
  begin_history_at(node, blockchain, 20, {.accounts = {{"eosio"_n, ""}, {"eosio.null"_n, ""}}});
  CAF_CHECK_EQUAL(count_fatal_errors(run_indexer(), "node-lacks-range"), 1U);
}

CAF_TEST(a shorter recreated chain is detected by its block timestamps) {
  produce_blocks(60);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  chain recreated_chain{{.seed = 2}};
  recreated_chain.produce_blocks(20);
  simulated_node recreated_node{recreated_chain};
  produce_blocks(1);
  const setting_map recreated_settings{{"ship.url", recreated_node.get_url()}, {"reconnect.maxAttempts", "2"}};
  const auto inconclusive_run = run_indexer(recreated_settings);
  CAF_CHECK_EQUAL(count_fatal_errors(inconclusive_run, "node-behind"), 1U);
  CHECK_CONTAINS(inconclusive_run.err, "windlass reset");

  recreated_node.set_behavior(std::make_shared<result_editor>([](outgoing_result& result) {
    auto later_block = *result.block;
    later_block.parts[0] = packer{}
                               .write_value(load_unaligned<std::uint32_t>(later_block.parts[0]->data()) + 1000)
                               .write_value("producer"_n)
                               .str();
    result.block = std::make_shared<replay::stored_block>(later_block);
    return true;
  }));
  const auto conclusive_run = run_indexer(recreated_settings);
  CAF_CHECK_EQUAL(conclusive_run.status, 5);
  CHECK_CONTAINS(conclusive_run.err, "windlass reset");
}

CAF_TEST_FIXTURE_SCOPE_END()
