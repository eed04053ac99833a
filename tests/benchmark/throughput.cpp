// Measures the throughput of indexing history: by default, in other formats, with network latency and with
// backpressure.
#include <thread>

#include "tests/benchmark/suites.hpp"
#include "tests/support/proxy.hpp"

namespace windlass::bench {
namespace {

/// The XADD baseline has the highest variance, because it depends on memory bandwidth.
constexpr std::size_t baseline_run_count = 7;

/// Two consecutive runs.
struct run_pair {
  run_measurement measured, reference;
  double get_speed_ratio() const { return reference.elapsed_seconds / measured.elapsed_seconds; }
};

template <class Measured, class Reference>
run_pair compare_runs(Measured measured, Reference reference, std::size_t run_count = 3) {
  return get_median_run([&] { return run_pair{measured(), reference()}; }, &run_pair::get_speed_ratio, run_count);
}

double get_thread_cpu_seconds() {
  timespec cpu_time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu_time);
  return static_cast<double>(cpu_time.tv_sec) + static_cast<double>(cpu_time.tv_nsec) / 1e9;
}

/// Starts with an empty ABI cache, as the indexer does.
double measure_decoding_cpu_seconds(const looped_chain& chain) {
  const decoder::batch_decoder decoder{{chain.get_workload().chain_id, chain.get_workload().handshake}};
  abi::abi_cache cache{SIZE_MAX};
  double seconds = 0;
  chain.for_each_batch(cache, [&](const model::batch& batch) {
    const auto start_time = get_thread_cpu_seconds();
    decoder.decode_blocks(batch.blocks, {batch.abis}, cache);
    seconds += get_thread_cpu_seconds() - start_time;
  });
  return seconds;
}

/// Returns a filter rule for the contract and action whose share of the events is closest to 1%.
std::string make_one_percent_rule(const workload& source, double events_per_repetition) {
  std::map<std::pair<name, name>, double> counts;
  ship::trace_reader traces;
  for (const auto& block : source.blocks) {
    traces.open(block->parts[1] ? std::string_view{*block->parts[1]} : "");
    for (auto executed_actions = traces.read_next_transaction(); !executed_actions.empty();
         executed_actions = traces.read_next_transaction())
      for (const auto* action : executed_actions) ++counts[{action->account, action->action_name}];
  }
  const auto [contract, action] = std::ranges::min_element(counts, {}, [&](const auto& entry) {
                                    return std::abs(entry.second / events_per_repetition - 0.01);
                                  })->first;
  return fmt::format("[{{contract: '{}', action: '{}'}}]", to_string(contract), to_string(action));
}

}  // namespace

void print_throughput_header() {
  fmt::print(
      "| Workload | Bytes/event | Events/s | Throughput / baseline | CPU / Redis CPU | Decoded/s, one thread | "
      "Decoding CPU / Redis CPU | Peak MiB |\n|---|--:|--:|--:|--:|--:|--:|--:|\n");
}

throughput_result measure_throughput(const workload& source) {
  benchmark_fixture fixture{source, default_event_count};
  double event_count = 0;
  const auto measure_baseline = [&] {
    event_count = fixture.get_event_count();
    return fixture.measure_xadd_baseline();
  };
  const auto [measured, baseline] =
      compare_runs([&] { return fixture.measure_indexing(); }, measure_baseline, baseline_run_count);
  if (fixture.redis.call({"XLEN", fixture.keys.stream}).number != static_cast<std::int64_t>(event_count))
    throw operation_error{error_kind::internal, "the XADD baseline wrote a different number of entries than windlass"};
  const auto decoding_seconds =
      get_median_run([&] { return measure_decoding_cpu_seconds(fixture.chain); }, std::identity{});
  fmt::print("| {} | {:.0f} | {:.0f}k | {:.2f} | {:.2f} | {:.0f}k | {:.2f} | {:.0f} |\n", source.label,
             fixture.get_redis_memory_bytes() / event_count, event_count / measured.elapsed_seconds / 1000,
             baseline.elapsed_seconds / measured.elapsed_seconds, measured.cpu_seconds / baseline.redis_cpu_seconds,
             event_count / decoding_seconds / 1000, decoding_seconds / baseline.redis_cpu_seconds, measured.peak_mib);
  return {source.label, event_count / measured.elapsed_seconds, event_count / baseline.elapsed_seconds};
}

void measure_block_aligned_commits(const workload& source) {
  benchmark_fixture fixture{source, default_event_count};
  const auto measure_aligned_baseline = [&] {
    return fixture.measure_xadd_baseline(transaction_boundary::between_blocks);
  };
  const auto baseline_runs =
      compare_runs(measure_aligned_baseline, [&] { return fixture.measure_xadd_baseline(); }, baseline_run_count);
  const auto indexer_runs =
      compare_runs([&] { return fixture.measure_indexing(); }, measure_aligned_baseline, baseline_run_count);
  fmt::print("- XADD in block-aligned transactions: {:.2f} of the baseline. windlass: {:.2f} of that rate\n",
             baseline_runs.get_speed_ratio(), indexer_runs.get_speed_ratio());
}

void measure_formats(const workload& source) {
  benchmark_fixture fixture{source, 2 * default_event_count};
  double event_count = 0;
  double msgpack_memory_bytes = 0;
  const auto msgpack_runs = compare_runs([&] { return fixture.measure_indexing({{"stream.format", "msgpack"}}); },
                                         [&] {
                                           event_count = fixture.get_event_count();
                                           msgpack_memory_bytes = fixture.get_redis_memory_bytes();
                                           return fixture.measure_xadd_baseline();
                                         });
  fmt::print("- msgpack: {:.0f}k events/s, {:.1f} times the JSON baseline, in {:.0f} % of the Redis memory\n",
             event_count / msgpack_runs.measured.elapsed_seconds / 1000, msgpack_runs.get_speed_ratio(),
             100 * msgpack_memory_bytes / fixture.get_redis_memory_bytes());

  const auto repetition_count =
      static_cast<double>(fixture.chain.get_last_block() - 1) / static_cast<double>(source.blocks.size() - 1);
  const test::setting_map filter{{"publish.include", make_one_percent_rule(source, event_count / repetition_count)}};
  double filtered_event_count = 0;
  const auto filtered_runs = compare_runs([&] { return fixture.measure_indexing(filter); },
                                          [&] {
                                            filtered_event_count = fixture.get_event_count();
                                            return fixture.measure_indexing();
                                          });
  fmt::print("- A filter that keeps {:.1f} % of the events: {:.1f} times as fast as no filter\n",
             100 * filtered_event_count / event_count, filtered_runs.get_speed_ratio());
}

void measure_network_latency(const workload& source) {
  benchmark_fixture fixture{source, default_event_count};
  const auto measure_with_delay = [&](std::string_view peer, const std::string& key, std::uint16_t port,
                                      milliseconds round_trip_time) {
    const test::proxy delay_proxy{port, round_trip_time};
    const auto url = fmt::format("{}://127.0.0.1:{}", key == "ship.url" ? "ws" : "redis", delay_proxy.get_port());
    const auto runs = compare_runs([&] { return fixture.measure_indexing({{key, url}}); },
                                   [&] { return fixture.measure_indexing(); });
    fmt::print("- {} with a round-trip time of {} ms: {:.2f} of the loopback rate\n", peer, round_trip_time.count(),
               runs.get_speed_ratio());
  };
  measure_with_delay("Node", "ship.url", fixture.node.get_port(), milliseconds{20});
  measure_with_delay("Redis", "redis.url", fixture.redis.get_port(), milliseconds{1});
}

void measure_backpressure(const workload& source) {
  benchmark_fixture fixture{source, default_event_count};
  const auto get_redis_utilization = [](const run_measurement& run) {
    return run.redis_cpu_seconds / run.elapsed_seconds;
  };
  const auto run = get_median_run(
      [&] {
        fixture.redis.call({"FLUSHALL"});
        auto subscribe = fixture.make_command(
            {"subscribe", "--sub-id", "bench", "--from", "oldest", "--chain-id", fixture.keys.chain_id_hex});
        subscribe.insert(subscribe.begin(), {"sh", "-c", R"(exec "$0" "$@" >/dev/null)"});
        const test::process consumer{subscribe};
        test::wait_until([&] { return fixture.redis.call({"EXISTS", fixture.keys.stream}).number == 1; });
        return fixture.measure_command(fixture.make_command({"start"}, {{"backpressure.enabled", "true"}}));
      },
      get_redis_utilization);
  fmt::print("- Default backpressure and a subscriber: {:.0f}k events/s, with Redis busy {:.0f} % of the time\n",
             fixture.get_event_count() / run.elapsed_seconds / 1000, 100 * get_redis_utilization(run));
}

void measure_memory(const workload& source) {
  benchmark_fixture default_fixture{source, default_event_count};
  const auto full_speed_peak_mib = default_fixture.measure_indexing().peak_mib;

  default_fixture.redis.call({"FLUSHALL"});
  test::process paused_indexer{default_fixture.make_command({"start"}, {{"backpressure.enabled", "true"}})};
  test::wait_until(
      [&] { return default_fixture.redis.call({"HGET", default_fixture.keys.status, "state"}).text == "paused"; });
  std::this_thread::sleep_for(std::chrono::seconds{2});  // Lets every queue fill.

  benchmark_fixture long_fixture{source, 10 * default_event_count};
  // The last delivered id of the group is above every entry id, so trimming keeps the stream small.
  long_fixture.redis.call({"XGROUP", "CREATE", long_fixture.keys.stream, "ahead", "99999999999999-0", "MKSTREAM"});
  const auto long_run_peak_mib =
      long_fixture.measure_command(long_fixture.make_command({"start"}, {{"backpressure.enabled", "true"}})).peak_mib;
  fmt::print("- Peak memory: {:.0f} MiB at full speed, {} MiB when paused, {:.0f} MiB with ten times as many events\n",
             full_speed_peak_mib, paused_indexer.get_peak_memory_bytes() / limits::mib, long_run_peak_mib);
}

}  // namespace windlass::bench
