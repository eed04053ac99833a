// A real indexer on a forking chain, for the tests of finality and cursors.
#pragma once

#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/indexer_fixture.hpp"

namespace windlass::test {

/// Returns the `event_summary::text` of each complete JSON line.
string_list summarize_lines(std::string_view lines);

class cursor_fixture : public indexer_fixture {
 public:
  explicit cursor_fixture(const std::string& stream_format = "json", chain::options options = {});

  /// Each round adds blocks and then replaces some of them, and waits until a running indexer has published both.
  void produce_forking_blocks(int round_count);
  /// Simulates a crash. Redis then has the data of the last SAVE.
  void restart_redis();

  process start_command(string_list arguments);
  client::source get_source() const { return {.redis_url = redis.get_url(), .chain_id = keys.chain_id_hex}; }
  string_list get_final_events(std::uint32_t from = 0) const {
    return blockchain.get_expected_events(from, blockchain.get_irreversible_block());
  }
};

}  // namespace windlass::test
