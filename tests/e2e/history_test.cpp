// Filter changes, backfills and the ABI history.
#define CAF_SUITE history
#include <csignal>

#include "runtime/base/text.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// The ABI of `token` has the field `a` from block 2, `b` from block 4 and `a` again from block 6. Blocks 3, 5 and 7
/// contain its actions.
struct abi_versions_fixture : indexer_fixture {
  abi_versions_fixture() {
    for (const std::string field : {"a", "b", "a"}) {
      blockchain.add_block({.accounts = {{"token"_n, make_abi_with_fields(field + ":uint8")}}});
      blockchain.add_block({.transactions = {{{{"token"_n, "note"_n, "\7"}}}}});
    }
    produce_blocks(100);
    settings["publish.nativeTables"] = "none";
  }

  /// Returns the first field name in the ABI that `abi show` prints, or the command's error message.
  std::string get_abi_field(std::uint32_t block_num) {
    const auto result = run_command({"abi", "show", "token", "--block", std::to_string(block_num)});
    return result.status == 0 ? join_json_fields({result.out}, "/structs/0/fields/0/name") : result.err;
  }

  std::string index_token_actions(std::uint32_t first_block) {
    const auto result =
        run_indexer({{"start.from", std::to_string(first_block)}, {"stop.after", "7"}, {"abiFallback", "fail"}});
    return result.status == 0
               ? join_json_fields(read_events(), "/data") + ' ' + join_json_fields(read_events(), "/abi_guessed")
               : result.err;
  }

  std::string export_abis_and_flush() {
    CAF_REQUIRE_EQUAL(run_command({"abi", "scan"}).status, 0);
    CAF_REQUIRE_EQUAL(run_command({"abi", "export", files.get_path("abis")}).status, 0);
    redis.call({"FLUSHALL"});
    return read_file(files.get_path("abis"));
  }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_an_indexer, indexer_fixture)

CAF_TEST(a listed contract that does not exist on the chain is reported) {
  produce_blocks(3);
  const setting_map filter_settings{{"publish.contracts", "[alpha, alhpa]"}};
  for (const auto& api_url : {std::string{}, node.get_api_url()}) {
    redis.call({"FLUSHALL"});
    settings["chain.url"] = api_url;
    const auto log = run_indexer(filter_settings).out;
    const auto count_warnings = [&](std::string_view contract) {
      return get_log_messages(log, "contract_not_found", {}, {contract}).size() +
             get_log_messages(log, "contract_check_failed", {}, {contract}).size();
    };
    CAF_CHECK_GREATER(count_warnings("alhpa"), 0U);
    CAF_CHECK_EQUAL(count_warnings("alpha"), 0U);
  }
}

CAF_TEST(a filter change is journalled with the backfill command that fills the gap) {
  produce_blocks(29);
  CAF_REQUIRE_EQUAL(run_indexer({{"publish.contracts", "[nonexistent]"}}).status, 0);
  CAF_CHECK_EQUAL(get_stream_length(), 0U);
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(31), "");
  CHECK_CONTAINS(run_command({"journal"}).out, "windlass backfill --config FILE --from 1 --to 30 --job before-31");

  CAF_REQUIRE_EQUAL(run_command({"backfill", "--from", "1", "--to", "30", "--job", "before-31"}).status, 0);
  keys = {"", blockchain.id, "before-31"};
  CAF_CHECK_EQUAL(describe_mismatch(1, 30), "");
}

CAF_TEST(a concurrent backfill uses the live ABIs and its own backpressure and resumes after a kill) {
  produce_blocks(200);
  const auto live_indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  const auto live_keys = keys;
  keys = {"", blockchain.id, "old"};
  const std::vector<std::string> backfill_command{
      get_program_path("windlass"),
      "backfill",
      "--from",
      "50",
      "--to",
      "150",
      "--job",
      "old",
      "--config",
      write_config({{"backpressure.highWater", "40"}, {"backpressure.lowWater", "10"}})};
  CAF_REQUIRE(process{backfill_command}.wait_for_log_event("backpressure_paused", "high-water"));
  CAF_CHECK_LESS(get_indexed_block(), 150U);

  consumer_model consumer;
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0"});
  process resumed_backfill{backfill_command};
  CAF_REQUIRE(wait_until([&] {
    consume_new_entries("reader", consumer);
    return !resumed_backfill.is_running();
  }));
  consume_new_entries("reader", consumer);
  CAF_CHECK_EQUAL(resumed_backfill.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events(50, 150)), "");
  CHECK_FATAL_ERROR(run_command({"backfill", "--from", "60", "--to", "160", "--job", "old"}), "refused", "old", "50",
                    "--from");

  keys = live_keys;
  produce_blocks(1);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(memory use after a restart does not grow with the ABI history) {
  blockchain = chain{{.first_block = 1'000'000}};
  simulated_node late_start_node{blockchain};
  settings["ship.url"] = late_start_node.get_url();
  const auto measure_peak_memory = [&] {
    blockchain.produce_blocks(20);
    late_start_node.serve_branch(blockchain);
    auto indexer = start_indexer({{"stop.after", std::to_string(blockchain.get_head().position.num)}});
    CAF_REQUIRE_EQUAL(indexer.wait_for_exit(), 0);
    return indexer.get_peak_memory_bytes();
  };
  const auto baseline_bytes = measure_peak_memory();
  redis.call({"EVAL", "for i = 1, 500000 do redis.call('ZADD', KEYS[1], i, 'busy:' .. i .. ':none') end", "1",
              keys.abi_versions});
  const auto long_history_bytes = measure_peak_memory();
  if (!is_sanitized) CAF_CHECK_LESS(long_history_bytes, baseline_bytes + 16 * limits::mib);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(an index keeps its stream format across forks and restarts) {
  settings["stream.format"] = "msgpack";
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  fork_chain(3);
  CHECK_FATAL_ERROR(run_indexer({{"stream.format", "json"}}), "invalid-config", "stream.format", "msgpack");
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK_EQUAL(consume_stream().forks.size(), 1U);
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST_FIXTURE_SCOPE(with_three_versions, abi_versions_fixture)

CAF_TEST(a scan provides exact ABIs for a start in the middle of history) {
  CHECK_CONTAINS(index_token_actions(5), "windlass abi scan");
  CHECK_FACTS(run_command({"abi", "scan", "--to", "3"}).out, "1", "3", "4");
  CHECK_FACTS(run_command({"abi", "scan", "--to", "20"}).out, "17");
  CAF_CHECK_EQUAL(index_token_actions(5), R"({"b":7} {"a":7} absent absent)");
}

CAF_TEST(a scan of a pruned node fails unless an earlier scan reaches its first block) {
  CAF_REQUIRE_EQUAL(run_command({"abi", "scan", "--to", "4"}).status, 0);
  node.server.update_content([](replay::replay_content& content) { content.chain.prune_blocks(5); });
  CHECK_FACTS(run_command({"abi", "scan"}).out, std::to_string(blockchain.get_irreversible_block() + 1));
  redis.call({"FLUSHALL"});
  CHECK_COMMAND_FAILED(run_command({"abi", "scan"}), "5", "windlass abi import");
  CHECK_COMMAND_FAILED(run_command({"abi", "scan", "--from", "5"}), "5", "windlass abi import");
}

CAF_TEST(an interrupted scan exits with a nonzero status) {
  process scan{{get_program_path("windlass"), "abi", "scan", "--to", "1000", "--config", write_config()}};
  CAF_REQUIRE(wait_until([&] { return !scan.get_output().empty(); }) && scan.is_running());
  scan.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(scan.wait_for_exit(), 128 + SIGTERM);
}

CAF_TEST(abi show prints each version including the first of two identical versions) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CHECK_FACTS(get_abi_field(1), "token", "1");
  CAF_CHECK(!has_facts(get_abi_field(1), {"windlass abi scan"}));
  CAF_CHECK_EQUAL(get_abi_field(2) + get_abi_field(3) + get_abi_field(4) + get_abi_field(6) +
                      get_abi_field(blockchain.get_head().position.num),
                  "aabaa");
}

CAF_TEST(the ABI history is stored per chain) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  settings["chain.id"] = to_hex(compute_sha256("another"));
  CHECK_FACTS(get_abi_field(3), "token", "3", "windlass abi scan");
}

CAF_TEST(an export with a byte order mark and CRLF line endings can be imported) {
  std::string reformatted_export = "\xef\xbb\xbf";
  for (const auto& line : split_lines(export_abis_and_flush())) reformatted_export += line + " \r\n\r\n";
  CAF_REQUIRE_EQUAL(run_command({"abi", "import", files.write_file("reformatted", reformatted_export)}).status, 0);
  CAF_CHECK_EQUAL(index_token_actions(3), R"({"a":7} {"b":7} {"a":7} absent absent absent)");
}

CAF_TEST(nothing is imported from a corrupt export or an export of another chain) {
  const auto text = export_abis_and_flush();
  CHECK_COMMAND_FAILED(run_command({"abi", "import", files.write_file("truncated", text.substr(0, text.size() - 4))}),
                       files.get_path("truncated"), std::to_string(split_lines(text).size()));
  auto corrupt_export = text;
  corrupt_export[text.find("\nabi ") + 30] ^= 1;
  CHECK_COMMAND_FAILED(run_command({"abi", "import", files.write_file("corrupt", corrupt_export)}),
                       files.get_path("corrupt"), "hash");
  CAF_CHECK_EQUAL(
      run_command({"abi", "import", files.get_path("abis")}, {{"chain.id", to_hex(compute_sha256("another"))}}).status,
      3);
  CAF_CHECK_EQUAL(redis.call({"DBSIZE"}).number, 0);
}

CAF_TEST(pruning keeps the active version and abi show reports older versions as unknown) {
  CAF_REQUIRE_EQUAL(run_indexer({{"stop.after", "50"}}).status, 0);
  const std::vector<std::string> prune_arguments{"abi-prune", "--contract", "token", "--older-than", "5"};
  auto dry_run_arguments = prune_arguments;
  dry_run_arguments.emplace_back("--dry-run");
  const auto preview = run_command(dry_run_arguments).out;
  CHECK_FACTS(preview, "1", "2");
  CAF_CHECK_EQUAL(get_abi_field(3), "a");
  const auto summary = run_command(prune_arguments).out;
  CHECK_FACTS(summary, "1", "2");
  CAF_CHECK_NOT_EQUAL(summary, preview);
  CHECK_FACTS(get_abi_field(3), "token", "3", "windlass abi scan");
  CAF_CHECK_EQUAL(get_abi_field(5), "b");

  CAF_CHECK_EQUAL(run_command({"abi-prune", "--all-contracts", "--older-than", "4000000000"}).status, 0);
  CAF_CHECK_EQUAL(get_abi_field(50), "a");
  redis.call({"XTRIM", keys.stream, "MAXLEN", "0"});
  CAF_REQUIRE_EQUAL(run_indexer({{"publish.nativeTables", ""}}).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(51), "");
  CHECK_COMMAND_FAILED(run_command({"abi-prune", "--contract", "nonexistent"}), "nonexistent");
}

CAF_TEST(pruning keeps the active version in the parser2 history) {
  const auto key = keys.get_parser2_abi_key("token");
  redis.call({"ZADD", key, "2", "first", "4", "second", "6", "third"});
  CHECK_FACTS(run_command({"abi-prune", "--all-contracts", "--older-than", "5"}).out, "1");
  CAF_CHECK(redis.call({"ZSCORE", key, "first"}).is_nil() && !redis.call({"ZSCORE", key, "second"}).is_nil());
}

CAF_TEST_FIXTURE_SCOPE_END()
