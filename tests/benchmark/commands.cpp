// Measures the commands other than `start`, on a stream of about one million events.

#include "tests/benchmark/shapes.hpp"
#include "tests/benchmark/suites.hpp"

namespace windlass::bench {
namespace {

constexpr std::size_t stream_event_count = 1'000'000;
constexpr std::size_t stored_abi_count = 50'000;

void print_row(std::string_view label, const run_measurement& run, double event_count = 0) {
  fmt::print("| {} | {:.3f} | {} | {:.0f} |\n", label, run.elapsed_seconds,
             event_count > 0 ? fmt::format("{:.0f}k", event_count / run.elapsed_seconds / 1000) : "", run.peak_mib);
}

void measure_read_commands(benchmark_fixture& fixture, const std::string& format) {
  fixture.settings["stream.format"] = format;
  fixture.measure_indexing();
  print_row("`tail`, " + format, fixture.measure_command(fixture.make_command({"tail", "--no-follow"})),
            fixture.get_event_count());
  print_row("`subscribe`, " + format,
            fixture.measure_command(
                fixture.make_command({"subscribe", "--sub-id", "bench", "--from", "oldest", "--no-follow"})),
            fixture.get_event_count());
  print_row("`tail --finality irreversible`, " + format,
            fixture.measure_command(fixture.make_command({"tail", "--no-follow", "--finality", "irreversible"})),
            fixture.get_event_count());
  print_row("`subscribe --with-cursors`, " + format,
            fixture.measure_command(fixture.make_command(
                {"subscribe", "--sub-id", "cursors", "--from", "oldest", "--no-follow", "--with-cursors"})),
            fixture.get_event_count());
}

void measure_restart() {
  const auto source = generate_abi_workload(stored_abi_count);
  benchmark_fixture fixture{source, 0};
  fixture.measure_indexing({{"stop.after", "1"}});
  print_row(fmt::format("Restart with {} stored ABIs, until the first commit", stored_abi_count),
            fixture.measure_command(fixture.make_command({"start"})));
}

}  // namespace

void measure_commands(const workload& source) {
  fmt::print("| Command | Seconds | Events/s | Peak MiB |\n|---|--:|--:|--:|\n");
  benchmark_fixture fixture{source, stream_event_count};
  measure_read_commands(fixture, "msgpack");
  measure_read_commands(fixture, "json");
  const auto event_count = fixture.get_event_count();
  const auto middle_block = std::to_string(fixture.chain.get_last_block() / 2);
  for (const auto& arguments :
       std::vector<std::vector<std::string>>{{"reset-subscription", "--sub-id", "bench", "--to-block", middle_block},
                                             {"list-subscriptions"},
                                             {"list-dead-letters", "--all"},
                                             {"status"},
                                             {"abi-prune", "--all-contracts", "--older-than", middle_block},
                                             {"delete-subscription", "--sub-id", "bench"}})
    print_row('`' + arguments[0] + '`', fixture.measure_command(fixture.make_command(arguments)));

  const auto capture_path = fixture.files.get_path("chain.ship.gz");
  print_row("`record`", fixture.measure_command(fixture.make_command({"record", capture_path})), event_count);
  print_row("`decode`", fixture.measure_command(fixture.make_command({"decode", capture_path})), event_count);
  fixture.redis.call({"FLUSHALL"});
  print_row("`abi scan`", fixture.measure_command(fixture.make_command({"abi", "scan"})), event_count);
  fmt::print("| Receiving the same deltas without parsing | {:.3f} | | |\n", fixture.measure_transfer_seconds());
  measure_restart();
}

}  // namespace windlass::bench
