// A first block that contains a state snapshot. It is generated while it is sent, so it can have any size.
#define CAF_SUITE state_snapshot
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::uint32_t snapshot_block = 1000;

/// Sends `row_count` pairs of rows: a small row of `alpha`, and a row of `padding` with `padding_bytes` bytes.
struct streaming_snapshot_behavior : replay::node_behavior {
  streaming_snapshot_behavior(std::uint32_t count, std::size_t bytes) : row_count{count}, padding_bytes{bytes} {}

  static std::string frame_row(const row_spec& row) {
    return packer{}.write_value(true).write_prefixed_bytes(pack_row(row)).str();
  }
  static std::string make_alpha_row(std::uint32_t row_index) {
    return frame_row(
        {.code = "alpha"_n, .table = "items"_n, .key = row_index, .value = packer{}.write_value(row_index).str()});
  }

  void send_result(net::websocket& client, const replay::outgoing_result& result) override {
    if (result.block->position.num != snapshot_block) return node_behavior::send_result(client, result);
    auto accounts = pack_deltas(
        {.accounts = {{"eosio"_n, ""}, {"eosio.null"_n, ""}, {"alpha"_n, make_abi_with_fields("index:uint32")}}});
    accounts[0] = 2;
    const auto tables = packer{}
                            .write_bytes(accounts)
                            .write_varuint(0)
                            .write_prefixed_bytes("contract_row")
                            .write_varuint(2 * std::uint64_t{row_count})
                            .str();
    const auto padding_row =
        frame_row({.code = "padding"_n, .table = "items"_n, .key = 0, .value = std::string(padding_bytes, 'b')});
    const auto deltas_bytes =
        tables.size() + std::uint64_t{row_count} * (make_alpha_row(0).size() + padding_row.size());
    client.write_fragment(packer{}
                              .write_bytes(ship::pack_message(result.header))
                              .write_value(false)
                              .write_value(false)
                              .write_value(true)
                              .write_varuint(deltas_bytes)
                              .write_bytes(tables)
                              .str(),
                          false);
    for (std::uint32_t row_index = 0; row_index < row_count; ++row_index)
      client.write_fragment(make_alpha_row(row_index) + padding_row, row_index + 1 == row_count);
  }

  std::uint32_t row_count;
  std::size_t padding_bytes;
};

struct snapshot_fixture : indexer_fixture {
  snapshot_fixture() : indexer_fixture{{.first_block = snapshot_block}} { settings["publish.contracts"] = "[alpha]"; }

  std::vector<std::string> make_expected_rows(std::uint32_t row_count) const {
    std::vector<std::string> rows;
    rows.reserve(row_count);
    for (std::uint32_t row_index = 0; row_index < row_count; ++row_index)
      rows.push_back(fmt::format(R"(d:{0}:{1:.16}:alpha:main:items:{2} {{"index":{2}}})", snapshot_block,
                                 to_hex(blockchain.get_head().position.id), row_index));
    rows.back() += " last";
    return rows;
  }

  std::size_t measure_peak_memory(std::uint32_t mebibytes) {
    redis.call({"FLUSHALL"});
    node.set_behavior(std::make_shared<streaming_snapshot_behavior>(16 * mebibytes, 64 * limits::kib));
    auto indexer = start_indexer({{"stop.after", std::to_string(snapshot_block)}});
    CAF_CHECK_EQUAL(indexer.wait_for_exit(4 * test_timeout), 0);
    CAF_CHECK_EQUAL(consume_stream().describe_mismatch(make_expected_rows(16 * mebibytes)), "");
    return indexer.get_peak_memory_bytes();
  }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_snapshot, snapshot_fixture)

CAF_TEST(the accounts in the snapshot provide the ABIs and none is fetched) {
  produce_blocks(30);
  const setting_map unfiltered_settings{{"publish.contracts", ""},
                                        {"chain.url", fmt::format("http://127.0.0.1:{}", find_free_port())}};
  CAF_REQUIRE_EQUAL(run_indexer(unfiltered_settings).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a snapshot of 5 GiB is indexed in bounded memory) {
  const auto peak_bytes = measure_peak_memory(5 * 1024);
  CAF_MESSAGE("peak memory: " << peak_bytes / limits::mib << " MiB");
  if (!is_sanitized) CAF_CHECK_LESS(peak_bytes, 100 * limits::mib);
}

CAF_TEST(a snapshot is subject to backpressure and resumes at its row offset after a kill) {
  constexpr std::uint32_t row_count = 60'000;
  node.set_behavior(std::make_shared<streaming_snapshot_behavior>(row_count, 0));
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
  settings.merge(setting_map{{"backpressure.highWater", "10000"},
                             {"backpressure.lowWater", "5000"},
                             {"stop.after", std::to_string(snapshot_block)}});
  consumer_model consumer;
  for (int kill_count = 0; kill_count < 2; ++kill_count) {
    auto indexer = start_indexer({{"lease.ttlMs", "200"}});
    CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
    indexer.send_signal(SIGKILL);
    CAF_CHECK_LESS(get_stream_length(), 20'000U);
    CAF_CHECK_EQUAL(get_indexed_block(), 0U);
    consume_new_entries("reader", consumer);
  }
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_until([&] {
    const bool has_exited = !indexer.is_running();
    return consume_new_entries("reader", consumer) == 0 && has_exited;
  }));
  CAF_CHECK_EQUAL(get_indexed_block(), snapshot_block);
  CAF_CHECK(consumer.forks.empty());
  CAF_CHECK_EQUAL(consumer.describe_mismatch(make_expected_rows(row_count)), "");
}

CAF_TEST(different deltas with the same block id are fatal and a different block id is a fork) {
  constexpr std::uint32_t row_count = 20'000;
  node.set_behavior(std::make_shared<streaming_snapshot_behavior>(row_count, 0));
  {
    auto indexer = start_indexer({{"backpressure.highWater", "1000"}, {"backpressure.lowWater", "0"}});
    CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
    indexer.send_signal(SIGTERM);
    indexer.wait_for_exit();
  }
  node.set_behavior(std::make_shared<streaming_snapshot_behavior>(row_count + 1, 0));
  const auto run = run_indexer();
  CHECK_FATAL_ERROR(run, "state-mismatch", std::to_string(snapshot_block), "windlass reset");

  blockchain = chain{{.seed = 2, .first_block = snapshot_block}};
  node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(consume_stream().forks.size(), 1U);
  CAF_CHECK_EQUAL(consume_stream().describe_mismatch(make_expected_rows(row_count + 1)), "");
}

CAF_TEST_FIXTURE_SCOPE_END()
