// Switching a Redis from parser2 to windlass and back.
#define CAF_SUITE parser2_switch
#include "runtime/base/text.hpp"
#include "runtime/base/time.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct parser2_fixture : indexer_fixture {
  parser2_fixture() {
    settings["chain.url"] = node.get_api_url();
    settings["stream.numberFormat"] = "wharfkit";
  }

  /// Publishes as parser2 does, from the block after its checkpoint to the head. Returns the last block's entry ids.
  std::vector<std::string> publish_as_parser2(bool with_checkpoint = true) {
    const auto first_block = get_indexed_block() + 1;
    redis_server scratch_redis;
    CAF_REQUIRE_EQUAL(run_indexer({{"redis.url", scratch_redis.get_url()}}).status, 0);
    std::vector<std::string> last_entry_ids;
    for (const auto& entry : scratch_redis.call({"XRANGE", keys.stream, "-", "+"}).items) {
      const auto block_num = summarize_event(entry[1][1].text).block_num;
      if (block_num < first_block) continue;
      const auto id = redis.call({"XADD", keys.stream, "*", "data", entry[1][1].text}).text;
      if (block_num == blockchain.get_head().position.num) last_entry_ids.push_back(id);
    }
    if (with_checkpoint) write_parser2_checkpoint("2020-01-01T00:00:00.000Z");
    return last_entry_ids;
  }

  void write_parser2_checkpoint(const std::string& timestamp) {
    const auto& head = blockchain.get_head().position;
    redis.call({"HSET", keys.sync, "block_num", std::to_string(head.num), "block_id", to_hex(head.id), "last_updated",
                timestamp});
    replay::chain_model model;
    blockchain.copy_to_model(model);
    for (const auto account : {"alpha"_n, "beta"_n, "gamma"_n})
      if (const auto abi = model.find_abi(account).value_or(""); !abi.empty())
        redis.call(
            {"ZADD", keys.get_parser2_abi_key(to_string(account)), "NX", std::to_string(head.num), to_base64(abi)});
  }

  /// Compares only the event ids, since the ABIs after a takeover are guessed.
  bool has_expected_event_ids() {
    const auto get_event_id = [](const std::string& summary) { return split_text(summary, ' ').front(); };
    return std::ranges::equal(
        consume_stream().retained_events, blockchain.get_expected_events(), {},
        [&](const auto& event) { return get_event_id(event.text); }, get_event_id);
  }

  /// Appends one block that has at least three events.
  void add_multi_event_block() {
    produce_blocks(1);
    while (blockchain.get_expected_events(blockchain.get_head().position.num).size() < 3) {
      blockchain.roll_back(1);
      produce_blocks(1);
    }
  }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_parser2_data, parser2_fixture)

CAF_TEST(the stream and its groups resume from the block after the checkpoint) {
  produce_blocks(30);
  publish_as_parser2();
  consumer_model consumer;
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0"});
  consume_new_entries("reader", consumer);
  produce_blocks(30);
  const auto plan = run_command({"recover", "--plan"}).out;
  CHECK_FACTS(plan.substr(plan.find("adopt:")), "parser2", "31");
  CAF_REQUIRE_EQUAL(run_indexer({{"start.from", "head"}, {"stop.after", "45"}}).status, 0);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  consume_new_entries("reader", consumer);
  CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
  CAF_CHECK(consumer.forks.empty());
}

CAF_TEST(without stream.numberFormat a takeover fails before it writes) {
  produce_blocks(10);
  publish_as_parser2();
  const auto key_count = redis.call({"DBSIZE"}).number;
  produce_blocks(5);
  const auto run = run_indexer({{"stream.numberFormat", ""}, {"chain.id", keys.chain_id_hex}});
  CAF_CHECK_EQUAL(count_log_events(run.out, "fatal_error", "invalid-config"), 1U);
  CHECK_COMMAND_FAILED(run, "stream.numberFormat", "wharfkit", "1.8");
  CHECK_COMMAND_FAILED(run, "typed", "1.9");
  CAF_CHECK_EQUAL(redis.call({"DBSIZE"}).number, key_count);

  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  produce_blocks(5);
  CAF_REQUIRE_EQUAL(run_indexer({{"stream.numberFormat", ""}}).status, 0);
  CAF_CHECK_EQUAL(redis.call({"HGET", keys.checkpoint, "number_format"}).text, "wharfkit");
}

CAF_TEST(a takeover completes immediately if parser2 has already reached stop.after) {
  produce_blocks(10);
  publish_as_parser2();
  const auto entry_count = get_stream_length();
  produce_blocks(5);
  for (const auto* stop_after : {"5", "11"}) {
    const auto run = run_indexer({{"stop.after", stop_after}});
    CAF_CHECK_EQUAL(run.status, 0);
    CAF_CHECK_EQUAL(count_log_events(run.out, "range_completed"), 1U);
    CAF_CHECK_EQUAL(get_stream_length(), entry_count);
  }
}

CAF_TEST(events that parser2 wrote after its checkpoint are not duplicated) {
  for (const bool is_block_complete : {false, true}) {
    redis.call({"FLUSHALL"});
    produce_blocks(10);
    publish_as_parser2();
    add_multi_event_block();
    const auto entry_ids = publish_as_parser2(false);
    if (!is_block_complete) redis.call({"XDEL", keys.stream, entry_ids.back(), entry_ids.at(entry_ids.size() - 2)});
    produce_blocks(5);
    CAF_REQUIRE_EQUAL(run_indexer().status, 0);
    CAF_CHECK_EQUAL(describe_mismatch(), "");
    CAF_CHECK(consume_stream().forks.empty());
  }
}

CAF_TEST(a checkpoint on an orphaned branch publishes one fork event to a common ancestor) {
  produce_blocks(20);
  add_multi_event_block();
  publish_as_parser2();
  const auto common_ancestor = blockchain.get_head().position.num;
  produce_blocks(4);
  publish_as_parser2();
  fork_chain(4);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK(has_expected_event_ids());
  CAF_REQUIRE_EQUAL(consume_stream().forks.size(), 1U);
  CAF_CHECK_EQUAL(consume_stream().forks[0].block_num, common_ancestor);
}

CAF_TEST(events of an orphaned block after the checkpoint are rolled back) {
  produce_blocks(10);
  publish_as_parser2();
  add_multi_event_block();
  publish_as_parser2(false);
  fork_chain(1);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK_EQUAL(consume_stream().forks.size(), 1U);
}

CAF_TEST(ABIs stored by parser2 are marked as guessed) {
  blockchain.add_block({.accounts = {{"token"_n, make_abi_with_fields("real:uint8")}}});
  node.serve_branch(blockchain);
  publish_as_parser2();
  redis.call({"ZADD", keys.get_parser2_abi_key("token"), "2", to_base64(make_abi_with_fields("stored:uint8"))});
  for (int i = 0; i < 2; ++i) {
    blockchain.add_block({.transactions = {{{{"token"_n, "note"_n, "\7"}}}}});
    node.serve_branch(blockchain);
    CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  }
  const auto all_events = read_events();
  const std::vector last_two_events(all_events.end() - 2, all_events.end());
  CAF_CHECK_EQUAL(join_json_fields(last_two_events, "/data"), R"({"stored":7} {"real":7})");
  CAF_CHECK_EQUAL(join_json_fields(last_two_events, "/abi_guessed"), "true absent");
}

CAF_TEST(no ABI is guessed after a scan up to the parser2 checkpoint) {
  produce_blocks(30);
  publish_as_parser2();
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_command({"abi", "scan", "--to", "31"}).status, 0);
  CAF_REQUIRE_EQUAL(run_indexer({{"abiFallback", "fail"}}).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK_EQUAL(count_occurrences("true", join_json_fields(read_events(), "/abi_guessed")), 0U);
}

CAF_TEST(parser2 and windlass can take over from each other repeatedly) {
  produce_blocks(10);
  publish_as_parser2();
  produce_blocks(10);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(get_indexed_block(), 21U);

  produce_blocks(10);
  publish_as_parser2();
  produce_blocks(10);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK(has_expected_event_ids());
  CAF_CHECK(consume_stream().forks.empty());

  const auto changed_abi = make_abi_with_fields("changed:uint8");
  blockchain.add_block({.accounts = {{"token"_n, changed_abi}}});
  node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(redis.call({"ZSCORE", keys.get_parser2_abi_key("token"), to_base64(changed_abi)}).text, "42");
}

CAF_TEST(a running parser2 is detected before anything is written) {
  produce_blocks(10);
  publish_as_parser2();
  const auto length = get_stream_length();
  const auto update_sync_timestamp = [&] {
    redis.call({"HSET", keys.sync, "last_updated", format_utc_timestamp(get_unix_time_ms())});
  };
  produce_blocks(10);
  update_sync_timestamp();
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_until([&] {
    update_sync_timestamp();
    return !indexer.is_running();
  }));
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "fatal_error", "rival-writer"), 1U);
  CHECK_FACTS(indexer.get_stderr(), keys.sync);
  CAF_CHECK_EQUAL(get_stream_length(), length);
}

CAF_TEST(the indexer exits when parser2 starts writing concurrently) {
  produce_blocks(5);
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  write_parser2_checkpoint(format_utc_timestamp(get_unix_time_ms() + 1));
  const auto length = get_stream_length();
  produce_blocks(5);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 1);
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "fatal_error", "rival-writer"), 1U);
  CHECK_FACTS(indexer.get_stderr(), keys.sync);
  CAF_CHECK_EQUAL(get_stream_length(), length);
}

CAF_TEST(a parser2 stream cannot be continued as msgpack) {
  publish_as_parser2();
  produce_blocks(1);
  CHECK_FATAL_ERROR(run_indexer({{"stream.format", "msgpack"}}), "invalid-config", "stream.format", "json", "parser2");
}

CAF_TEST_FIXTURE_SCOPE_END()
