// Indexing from a node to the stream: ranges, reconnection, shutdown and log output.
#define CAF_SUITE pipeline
#include "runtime/base/text.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

std::string make_unreachable_url() {
  return fmt::format("ws://127.0.0.1:{}", find_free_port());
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_an_indexer, indexer_fixture)

CAF_TEST(historical and live blocks are published to the stream) {
  produce_blocks(300);
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  produce_blocks(5);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(the checkpoint advances over empty blocks) {
  for (int i = 0; i < 5; ++i) blockchain.add_block({});
  node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  auto sync = redis.call({"HGETALL", keys.sync}).to_field_map();
  CAF_CHECK_EQUAL(sync["block_num"], "6");
  CAF_CHECK_EQUAL(sync["block_id"], to_hex(blockchain.get_head().position.id));
  CAF_CHECK_EQUAL(sync["last_updated"].size(), std::string_view{"2026-08-13T00:00:01.500Z"}.size());
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(stop.after ends the run at that block and a later run resumes from it) {
  produce_blocks(40);
  CAF_REQUIRE_EQUAL(run_indexer({{"stop.after", "17"}}).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(0, 17), "");
  CAF_CHECK_EQUAL(run_indexer({{"stop.after", "17"}}).status, 0);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(the first connection is retried) {
  const auto port = find_free_port();
  const auto indexer = start_indexer({{"ship.url", fmt::format("ws://127.0.0.1:{}", port)}});
  CAF_REQUIRE(indexer.wait_for_log_event("epoch_failed", "node-unreachable"));
  const simulated_node late_node{blockchain, port};
  CAF_CHECK(wait_for_block());
}

CAF_TEST(backoff uses the configured delays and fails after maxAttempts) {
  const auto run = run_indexer({{"ship.url", make_unreachable_url()},
                                {"reconnect.backoffSeconds", "[0.01, 0.025]"},
                                {"reconnect.maxAttempts", "4"}});
  CAF_CHECK_EQUAL(get_log_messages(run.out, "epoch_failed", {}, {"0.01"}).size(), 1U);
  CAF_CHECK_EQUAL(get_log_messages(run.out, "epoch_failed", {}, {"0.025"}).size(), 2U);
  CHECK_FATAL_ERROR(run, "node-unreachable", "4");
}

CAF_TEST(a commit resets the attempt count) {
  auto indexer = start_indexer({{"reconnect.maxAttempts", "3"}});
  for (std::size_t disconnect_count = 1; disconnect_count <= 6; ++disconnect_count) {
    produce_blocks(1);
    CAF_REQUIRE(wait_for_block());
    node.server.disconnect_all();
    CAF_REQUIRE(wait_until(
        [&] { return count_log_events(indexer.get_stdout(), "journal_entry", "resume") >= disconnect_count; }));
  }
  CAF_CHECK(indexer.is_running());
}

CAF_TEST(disconnections at an idle head do not exhaust maxAttempts) {
  auto indexer = start_indexer({{"reconnect.maxAttempts", "3"}, {"ship.timeoutMs", "400"}, {"logger.level", "debug"}});
  CAF_REQUIRE(wait_for_block());
  for (std::size_t disconnect_count = 1; disconnect_count <= 4; ++disconnect_count) {
    node.server.disconnect_all();
    CAF_REQUIRE(wait_until([&] {
      return get_log_messages(indexer.get_stdout(), "backoff_reset").size() >= disconnect_count ||
             !indexer.is_running();
    }));
  }
  CAF_CHECK(indexer.is_running());
}

CAF_TEST(a signal during a backoff exits without a reconnect) {
  for (const int signal_number : {SIGTERM, SIGINT}) {
    auto indexer = start_indexer({{"ship.url", make_unreachable_url()}, {"reconnect.backoffSeconds", "[3600]"}});
    CAF_REQUIRE(indexer.wait_for_log_event("epoch_failed", "node-unreachable"));
    indexer.send_signal(signal_number);
    CAF_CHECK_EQUAL(indexer.wait_for_exit(), 0);
    CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "epoch_failed"), 1U);
  }
}

CAF_TEST(log lines use the pino JSON format and report progress) {
  produce_blocks(20);
  const auto run = run_indexer();
  for (const auto& line : split_lines(run.out))
    CAF_CHECK(line.starts_with(R"({"level":30,"time":1)") && line.ends_with("\"}"));
  CHECK_CONTAINS(run.out,
                 R"("chain_id":")" + keys.chain_id_hex + R"(","component":"supervisor","event":"progress","msg":")");
  CAF_CHECK(!get_log_messages(run.out, "progress", {}, {"21", "0"}).empty());
  CAF_CHECK_EQUAL(run_indexer({{"logger.level", "error"}}).out, "");
}

CAF_TEST(events within liveThresholdBlocks of the head are logged) {
  produce_blocks(60);
  auto indexer = start_indexer({{"logger.liveThresholdBlocks", "5"}});
  CAF_REQUIRE(wait_for_block());
  blockchain.add_block({.transactions = {{{{"livecontract"_n, "hello"_n}}}}});
  node.serve_branch(blockchain);
  CAF_CHECK(indexer.wait_for_log_event("event_published", {}, {"livecontract"}));
}

CAF_TEST(a terminal shows a progress bar) {
  produce_blocks(10);
  process terminal{
      {"script", "-qfec", get_program_path("windlass") + " start --config " + write_config(), "/dev/null"}};
  constexpr std::string_view full_bar = "[################] 100%";
  CAF_REQUIRE(terminal.wait_for_output(full_bar));
  CAF_CHECK(wait_until([&] {
    const auto screen = terminal.get_stdout();
    return has_facts(screen.substr(screen.rfind(full_bar)), {"11"});
  }));
}

CAF_TEST(the key prefix is applied to every key) {
  produce_blocks(10);
  CAF_REQUIRE_EQUAL(run_indexer({{"redis.keyPrefix", "'blue:'"}}).status, 0);
  for (const auto& key : redis.call({"KEYS", "*"}).items) CAF_CHECK(key.text.starts_with("blue:"));
  keys = {"blue:", blockchain.id};
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST_FIXTURE_SCOPE_END()
