// Concurrent forks, ABI churn, process kills and a stalling consumer. WINDLASS_SOAK_SECONDS sets the duration.
#define CAF_SUITE soak
#include <thread>

#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// The indexer is killed only in the first quarter, so that one process runs long enough to reveal a memory leak.
struct soak_fixture : indexer_fixture {
  soak_fixture() {
    redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
    settings.insert({{"backpressure.highWater", "2000"}, {"backpressure.lowWater", "1000"}, {"logger.level", "warn"}});
    settings["lease.ttlMs"] = "300";
    restart_indexer();
  }

  void restart_indexer() {
    indexer.emplace(std::vector<std::string>{get_program_path("windlass"), "start", "--config", write_config()});
    ++start_count;
  }

  void run_step(bool may_kill) {
    produce_blocks(1 + get_random_below(random, 20));
    // Each step adds a unique ABI, so that the ABI cache has to evict entries.
    ++step_count;
    blockchain.add_block(
        {.accounts = {{"churn"_n, make_abi_with_fields(fmt::format("f{}{:x>4000}:uint32", step_count, ""))}}});
    produce_blocks(8);
    if (get_random_below(random, 4) == 0) fork_chain(1 + get_random_below(random, 6));
    if (get_random_below(random, 100) == 0) node.server.disconnect_all();
    if (may_kill && get_random_below(random, 20) == 0) restart_indexer();
    if (step_count % 100 < 70) consume_new_entries("reader", consumer);
    std::this_thread::sleep_for(milliseconds{10});
  }

  random_engine random{1};
  std::optional<process> indexer;
  consumer_model consumer;
  std::uint64_t step_count = 0;
  std::uint64_t start_count = 0;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_all_faults, soak_fixture)

CAF_TEST(the stream stays consistent and memory use does not grow) {
  const char* const duration_variable = std::getenv("WINDLASS_SOAK_SECONDS");
  const double duration_seconds = duration_variable != nullptr ? std::stod(duration_variable) : 4;
  const auto start_time = steady::now();
  std::array<std::size_t, 4> peak_bytes{};
  for (std::size_t quarter = 0; quarter < peak_bytes.size(); ++quarter) {
    while (get_seconds_between(start_time, steady::now()) < duration_seconds * static_cast<double>(quarter + 1) / 4)
      run_step(quarter == 0);
    peak_bytes.at(quarter) = indexer->get_peak_memory_bytes();
  }
  const auto head_id = to_hex(blockchain.get_head().position.id);
  CAF_REQUIRE(wait_until([&] {
    const bool is_caught_up = redis.call({"HGET", keys.sync, "block_id"}).text == head_id;
    return consume_new_entries("reader", consumer) == 0 && is_caught_up;
  }));
  std::erase_if(consumer.retained_events, [](const auto& event) { return event.text.contains(":churn"); });
  CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
  CAF_CHECK(indexer->is_running());
  CAF_MESSAGE(fmt::format("{} blocks, {} events, {} fork events, {} starts; peak KiB by quarter: {}, {}, {}, {}",
                          blockchain.get_head().position.num, consumer.retained_events.size(), consumer.forks.size(),
                          start_count, peak_bytes[0] / 1024, peak_bytes[1] / 1024, peak_bytes[2] / 1024,
                          peak_bytes[3] / 1024));
  if (!is_sanitized) CAF_CHECK_LESS(peak_bytes[3], peak_bytes[2] + 8 * limits::mib);
}

CAF_TEST_FIXTURE_SCOPE_END()
