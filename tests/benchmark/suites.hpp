// Each suite prints Markdown. docs/performance.md explains the figures.
#pragma once

#include "tests/benchmark/benchmark_fixture.hpp"

namespace windlass::bench {

/// Large enough to make the startup time negligible, and small enough for the stream to fit in Redis memory.
inline constexpr std::size_t default_event_count = 900'000;

struct throughput_result {
  std::string label;
  double events_per_second = 0;
  double baseline_events_per_second = 0;
};
/// Prints and returns one row of the table whose header `print_throughput_header` prints.
throughput_result measure_throughput(const workload& source);
void print_throughput_header();
std::string format_chart_svg(const std::vector<throughput_result>& rows);

void measure_block_aligned_commits(const workload& source);
void measure_formats(const workload& source);
void measure_network_latency(const workload& source);
void measure_backpressure(const workload& source);
void measure_memory(const workload& source);
void measure_head_latency(const workload& source);
void measure_cluster(const workload& source);
void measure_commands(const workload& source);
void measure_api(const workload& source);

}  // namespace windlass::bench
