// A fixture that times the windlass executable against a replay server on loopback and a private Redis server.
#pragma once

#include "tests/benchmark/workload.hpp"
#include "tests/support/indexer_fixture.hpp"

namespace windlass::bench {

struct run_measurement {
  double elapsed_seconds = 0;
  double cpu_seconds = 0;        ///< CPU time of the measured process.
  double redis_cpu_seconds = 0;  ///< CPU time of the Redis server during the run.
  double peak_mib = 0;
};

/// Calls `measure` `run_count` times to reduce noise, and returns the result with the median `key`.
template <class Measure, class Key>
auto get_median_run(Measure measure, Key key, std::size_t run_count = 3) {
  std::vector<decltype(measure())> runs(run_count);
  std::ranges::generate(runs, measure);
  std::ranges::sort(runs, {}, key);
  return runs[run_count / 2];
}

/// The positions at which a transaction may end after it has reached its entry count.
enum class transaction_boundary : std::uint8_t { anywhere, between_blocks };

class benchmark_fixture {
 public:
  /// The workload is repeated to produce about `event_count` events.
  benchmark_fixture(const workload& source, std::size_t event_count, bool as_history = true);

  std::vector<std::string> make_command(std::vector<std::string> arguments,
                                        const test::setting_map& extra_settings = {});
  /// Runs `command` with the file `input_path` as standard input and discards its output. Throws if it fails.
  run_measurement measure_command(const std::vector<std::string>& command, const std::string& input_path = "/dev/null");
  /// Indexes the whole chain into an empty Redis. Backpressure is disabled unless `extra_settings` enables it.
  run_measurement measure_indexing(const test::setting_map& extra_settings = {});
  /// Measures the XADD baseline: Redis's time to append the same JSON entries, already encoded, in transactions of
  /// 1000. The entries remain in the stream.
  run_measurement measure_xadd_baseline(transaction_boundary boundary = transaction_boundary::anywhere);
  /// Measures the time to receive the deltas of every block without parsing them.
  double measure_transfer_seconds();

  /// Returns the number of events published since Redis was last flushed.
  double get_event_count();
  double get_redis_memory_bytes();

  looped_chain chain;
  replay::replay_server node;
  test::redis_server redis;
  redis::key_set keys{"", chain.get_workload().chain_id};
  test::temporary_directory files;
  test::setting_map settings;

 private:
  std::map<transaction_boundary, std::string> baseline_files_;
};

/// Returns a MULTI/EXEC transaction in RESP that appends `entries` to `stream`.
std::string format_xadd_transaction(const std::string& stream, std::span<const std::string_view> entries);

}  // namespace windlass::bench
