// Measures the CPU cost of remote decoders, and how throughput scales with their number.
#include <list>
#include <thread>

#include "tests/benchmark/suites.hpp"

namespace windlass::bench {
namespace {

// The throttle makes the decoders the bottleneck, even when all of them run on one small machine.
constexpr milliseconds throttle_period{20};
constexpr double core_share = 0.05;

/// Suspends each process while its CPU time exceeds `core_share` of the time since this call.
void throttle_processes(const std::stop_token& stop_token, std::list<test::process>& nodes) {
  for (const auto start_time = steady::now(); !stop_token.stop_requested();
       std::this_thread::sleep_for(throttle_period / 10))
    for (auto& node : nodes)
      kill(node.get_pid(),
           node.get_cpu_seconds() > core_share * get_seconds_between(start_time, steady::now()) ? SIGSTOP : SIGCONT);
}

struct remote_run {
  run_measurement indexer;
  double decoders_cpu_seconds = 0;
};

remote_run measure_remote_decoding(benchmark_fixture& fixture, std::size_t node_count, bool is_throttled) {
  const auto address = fmt::format("127.0.0.1:{}", test::find_free_port());
  std::list<test::process> nodes;
  while (nodes.size() < node_count)
    nodes.emplace_back(
        std::vector<std::string>{test::get_program_path("windlass"), "decoder", "--join", address, "--actors", "1"});
  std::jthread throttle_thread{[&](const std::stop_token& stop_token) {
    if (is_throttled) throttle_processes(stop_token, nodes);
  }};
  remote_run run{fixture.measure_indexing({{"cluster.listen", address}, {"workerPool.maxThreads", "0"}})};
  throttle_thread = {};
  for (auto& node : nodes) run.decoders_cpu_seconds += node.get_cpu_seconds();
  return run;
}

}  // namespace

void measure_cluster(const workload& source) {
  benchmark_fixture fixture{source, default_event_count};
  for (const std::string format : {"json", "msgpack"}) {
    fixture.settings["stream.format"] = format;
    const auto local_cpu_seconds =
        get_median_run([&] { return fixture.measure_indexing().cpu_seconds; }, std::identity{});
    const auto remote = get_median_run([&] { return measure_remote_decoding(fixture, 1, false); },
                                       [](const remote_run& run) { return run.indexer.cpu_seconds; });
    const auto million_events = fixture.get_event_count() / 1e6;
    fmt::print(
        "- CPU time per {} event: {:.2f} µs with local decoders; {:.2f} µs in the indexer and {:.2f} µs in a remote "
        "decoder\n",
        format, local_cpu_seconds / million_events, remote.indexer.cpu_seconds / million_events,
        remote.decoders_cpu_seconds / million_events);
  }
  for (const std::size_t node_count : {1U, 2U, 4U, 8U}) {
    const auto seconds = measure_remote_decoding(fixture, node_count, true).indexer.elapsed_seconds;
    fmt::print("- msgpack with {} decoder nodes, each limited to {:.0f} % of a core: {:.0f}k events/s\n", node_count,
               100 * core_share, fixture.get_event_count() / seconds / 1000);
  }
}

}  // namespace windlass::bench
