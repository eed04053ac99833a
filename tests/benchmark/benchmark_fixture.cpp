#include "tests/benchmark/benchmark_fixture.hpp"

#include <fstream>

#include "runtime/source/session.hpp"

namespace windlass::bench {
namespace {

constexpr std::size_t entries_per_transaction = 1000;
constexpr milliseconds run_timeout = std::chrono::minutes{10};

}  // namespace

std::string format_xadd_transaction(const std::string& stream, std::span<const std::string_view> entries) {
  std::string commands = "*1\r\n$5\r\nMULTI\r\n";
  for (const auto entry : entries)
    commands += fmt::format("*5\r\n$4\r\nXADD\r\n${}\r\n{}\r\n$1\r\n*\r\n$4\r\ndata\r\n${}\r\n{}\r\n", stream.size(),
                            stream, entry.size(), entry);
  return commands + "*1\r\n$4\r\nEXEC\r\n";
}

benchmark_fixture::benchmark_fixture(const workload& source, std::size_t event_count, bool as_history)
    : chain{source, get_repetition_count(source, event_count)},
      node{{"127.0.0.1", 0}, chain.make_replay_content(as_history)},
      settings{{"ship.url", fmt::format("ws://127.0.0.1:{}", node.get_port())},
               {"redis.url", redis.get_url()},
               {"start.from", "first"},
               {"stop.after", std::to_string(chain.get_last_block())},
               {"backpressure.enabled", "false"}} {}

std::vector<std::string> benchmark_fixture::make_command(std::vector<std::string> arguments,
                                                         const test::setting_map& extra_settings) {
  arguments.insert(arguments.begin(), test::get_program_path("windlass"));
  arguments.insert(
      arguments.end(),
      {"--config", files.write_file(generate_random_token(), test::format_settings_yaml(settings, extra_settings))});
  return arguments;
}

run_measurement benchmark_fixture::measure_command(const std::vector<std::string>& command,
                                                   const std::string& input_path) {
  std::vector<std::string> shell_command{"sh", "-c", R"(exec "$@" <"$0" >/dev/null)", input_path};
  shell_command.append_range(command);
  const auto initial_redis_cpu_seconds = redis.get_process().get_cpu_seconds();
  const auto start_time = steady::now();
  test::process child{shell_command};
  if (child.wait_for_exit(run_timeout) != 0)
    throw operation_error{error_kind::refused, "{} {} failed: {}", command.at(0), command.at(1), child.get_stderr()};
  return {.elapsed_seconds = get_seconds_between(start_time, steady::now()),
          .cpu_seconds = child.get_cpu_seconds(),
          .redis_cpu_seconds = redis.get_process().get_cpu_seconds() - initial_redis_cpu_seconds,
          .peak_mib = static_cast<double>(child.get_peak_memory_bytes()) / limits::mib};
}

run_measurement benchmark_fixture::measure_indexing(const test::setting_map& extra_settings) {
  redis.call({"FLUSHALL"});
  return measure_command(make_command({"start"}, extra_settings));
}

run_measurement benchmark_fixture::measure_xadd_baseline(transaction_boundary boundary) {
  auto& path = baseline_files_[boundary];
  if (path.empty()) {
    path = files.get_path(generate_random_token());
    std::ofstream file{path, std::ios::binary};
    std::vector<std::string> pending_entries;
    const auto write_transaction = [&] {
      file << format_xadd_transaction(keys.stream, std::vector<std::string_view>{std::from_range, pending_entries});
    };
    chain.encode_batches([&](const model::encoded_events& batch) {
      std::uint32_t entry_count = 0;
      batch.for_each_payload([&](std::string_view event) {
        pending_entries.emplace_back(event);
        ++entry_count;
        const bool ends_block = std::ranges::binary_search(batch.block_ends, entry_count);
        if (pending_entries.size() >= entries_per_transaction &&
            (ends_block || boundary == transaction_boundary::anywhere)) {
          write_transaction();
          pending_entries.clear();
        }
      });
    });
    write_transaction();
  }
  redis.call({"FLUSHALL"});
  return measure_command({"redis-cli", "-p", std::to_string(redis.get_port()), "--pipe"}, path);
}

double benchmark_fixture::measure_transfer_seconds() {
  const auto start_time = steady::now();
  sources::session client{model::parse_url(settings["ship.url"], "ws"), test::test_timeout,
                          std::make_shared<cancellation_event>()};
  client.send(ship::pack_message(ship::blocks_request{
      .start_block_num = 1, .end_block_num = UINT32_MAX, .credit = UINT32_MAX, .fetch_deltas = true}));
  for (auto remaining_count = chain.get_last_block(); remaining_count > 0; --remaining_count) client.read_next_result();
  return get_seconds_between(start_time, steady::now());
}

double benchmark_fixture::get_event_count() {
  return std::stod(redis.call({"HGET", keys.checkpoint, "events"}).text);
}

double benchmark_fixture::get_redis_memory_bytes() {
  return std::stod(redis.get_connection().read_info("memory")["used_memory"]);
}

}  // namespace windlass::bench
