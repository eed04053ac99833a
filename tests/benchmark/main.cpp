// Benchmarks the windlass executable in the same directory as this program. tools/bench builds both and documents the
// arguments.
#include <fstream>
#include <set>

#include "runtime/base/heap.hpp"
#include "tests/benchmark/shapes.hpp"
#include "tests/benchmark/suites.hpp"

namespace windlass::bench {
namespace {

using suite = std::pair<std::string_view, void (*)(const workload&)>;
constexpr std::string_view throughput_suite = "throughput";
constexpr auto other_suites = std::to_array<suite>({{"blocks", measure_block_aligned_commits},
                                                    {"formats", measure_formats},
                                                    {"distance", measure_network_latency},
                                                    {"backpressure", measure_backpressure},
                                                    {"memory", measure_memory},
                                                    {"head", measure_head_latency},
                                                    {"cluster", measure_cluster},
                                                    {"commands", measure_commands},
                                                    {"api", measure_api}});

bool is_shape(std::string_view argument) {
  return std::ranges::contains(shape_names, argument);
}

workload load_workload(const std::string& argument) {
  return is_shape(argument) ? generate_workload(argument) : load_capture_workload(argument);
}

void print_throughput(const std::vector<std::string>& workloads, const std::string& chart_file) {
  print_throughput_header();
  std::vector<throughput_result> rows(workloads.size());
  std::ranges::transform(workloads, rows.begin(),
                         [](const auto& argument) { return measure_throughput(load_workload(argument)); });
  if (!chart_file.empty() && !(std::ofstream{chart_file} << format_chart_svg(rows) << std::flush))
    throw operation_error{error_kind::refused, "cannot write {}", chart_file};
}

void run_suites(std::span<char*> arguments) {
  std::set<std::string> suites;
  std::vector<std::string> workloads;
  std::string chart_file;
  for (const std::string argument : arguments) {
    if (argument == throughput_suite || std::ranges::contains(other_suites, argument, &suite::first))
      suites.insert(argument);
    else if (argument.ends_with(".svg"))
      chart_file = argument;
    else if (argument == "shapes")
      workloads.insert(workloads.end(), shape_names.begin(), shape_names.end());
    else if (is_shape(argument) || std::filesystem::exists(argument))
      workloads.push_back(argument);
    else
      throw operation_error{error_kind::refused,
                            "'{}' is not a suite, a workload shape or a capture file. See the comment in tools/bench",
                            argument};
  }
  if (workloads.empty()) workloads.assign(shape_names.begin(), shape_names.end());

  const auto is_selected = [&](std::string_view suite_name) {
    return suites.empty() || suites.contains(std::string{suite_name});
  };
  if (is_selected(throughput_suite)) print_throughput(workloads, chart_file);
  const auto first_workload = load_workload(workloads.front());
  for (const auto& [suite_name, measure] : other_suites) {
    if (!is_selected(suite_name)) continue;
    fmt::print("\n{}, on {}:\n\n", suite_name, first_workload.label);
    measure(first_workload);
  }
}

}  // namespace
}  // namespace windlass::bench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only std::bad_alloc can escape.
  windlass::configure_allocator();
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const auto result = windlass::try_invoke([&] { windlass::bench::run_suites({argv + 1, argv + argc}); });
  if (!result) fmt::print(stderr, "bench: {}\n", result.error().message);
  return !result ? 1 : 0;
}
