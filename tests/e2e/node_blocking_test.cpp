// A Leap node blocks until a result is written to the socket, so a paused indexer must not leave that socket unread.
#define CAF_SUITE node_blocking
#include <atomic>

#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::uint32_t large_row_count = 600;

std::vector<row_spec> make_large_rows(std::uint32_t count) {
  std::vector<row_spec> rows;
  rows.reserve(count);
  for (std::uint32_t key = 0; key < count; ++key)
    rows.push_back({.code = "large"_n,
                    .table = "items"_n,
                    .key = key,
                    .value = packer{}.write_prefixed_bytes(std::string(100'000, 'x')).str()});
  return rows;
}

/// Counts the writes in progress. If `snapshot_deltas` is set, it replaces the deltas of the first block.
struct write_counting_behavior : replay::node_behavior {
  void send_result(net::websocket& client, const replay::outgoing_result& result) override {
    auto changed = result;
    if (snapshot_deltas && result.block->position.num == 1) {
      auto block = *result.block;
      block.parts[2] = snapshot_deltas;
      changed.block = std::make_shared<replay::stored_block>(std::move(block));
    }
    ++writes_in_progress;
    const auto write_result = try_invoke([&] { client.write(changed.pack_result()); });
    --writes_in_progress;
    throw_if_error(write_result);
  }
  std::optional<std::string> snapshot_deltas;
  std::atomic<int> writes_in_progress = 0;
};

struct leap_fixture : indexer_fixture {
  leap_fixture() {
    node.server.update_content([](replay::replay_content& content) {
      constexpr std::string_view spring_field = "fetch_finality_data";
      content.handshake.replace(content.handshake.find(spring_field), spring_field.size(), "unknown");
    });
    node.set_behavior(behavior);
    redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
    settings.merge(setting_map{
        {"backpressure.highWater", "20"}, {"backpressure.lowWater", "10"}, {"publish.contracts", "[large]"}});
  }

  /// Checks that the node is unblocked during the pause, and that every row is published exactly once afterwards.
  void check_pause(const process& indexer, std::string_view release_code) {
    CAF_REQUIRE(indexer.wait_for_log_event("node_released", release_code));
    CAF_CHECK(wait_until([&] { return behavior->writes_in_progress == 0; }));
    CAF_CHECK_LESS(get_stream_length(), 100U);
    consumer_model consumer;
    CAF_REQUIRE(wait_until([&] {
      const bool is_complete = get_indexed_block() == blockchain.get_head().position.num;
      return consume_new_entries("reader", consumer) == 0 && is_complete;
    }));
    CAF_CHECK_EQUAL(consumer.retained_events.size(), large_row_count);
    CAF_CHECK(consumer.forks.empty());
    CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "epoch_failed"), 0U);
  }

  void use_large_snapshot() {
    behavior->snapshot_deltas = pack_deltas(
        {.rows = make_large_rows(large_row_count), .accounts = {{"large"_n, make_abi_with_fields("text:string")}}});
    blockchain.add_block({});
    node.serve_branch(blockchain);
  }

  std::shared_ptr<write_counting_behavior> behavior = std::make_shared<write_counting_behavior>();
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_leap_node, leap_fixture)

CAF_TEST(a pause in ordinary blocks disconnects from the node and resumes later) {
  // Small blocks come first, so that the node has more credit than the large blocks can use.
  for (int count = 0; count < 300; ++count)
    blockchain.add_block({.accounts = {{"large"_n, make_abi_with_fields("text:string")}}});
  for (std::uint32_t count = 0; count < large_row_count / 5; ++count)
    blockchain.add_block({.rows = make_large_rows(5)});
  node.serve_branch(blockchain);
  check_pause(start_indexer(), "disconnect");
}

CAF_TEST(a pause in an initial state snapshot spools it to disk) {
  use_large_snapshot();
  check_pause(start_indexer(), "spool");
}

CAF_TEST(the error for an unwritable spool file names its directory) {
  use_large_snapshot();
  const auto run = run_windlass({"start", "--config", write_config()}, {"TMPDIR=" + files.get_path("missing")});
  CAF_CHECK_EQUAL(count_log_events(run.out, "fatal_error", "temporary-file"), 1U);
  CHECK_COMMAND_FAILED(run, files.get_path("missing"));
}

CAF_TEST_FIXTURE_SCOPE_END()
