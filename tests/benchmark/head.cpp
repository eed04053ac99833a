// Measures the latency from a new block to its events, and the idle CPU use, at the head of a live chain.
#include <thread>

#include "tests/benchmark/suites.hpp"

namespace windlass::bench {
namespace {

constexpr std::size_t sample_count = 300;
constexpr milliseconds block_interval{15};
constexpr double idle_seconds = 10;

/// Records the time at which the last byte of each block is written to the socket.
struct timestamping_behavior : replay::node_behavior {
  explicit timestamping_behavior(const looped_chain& served_chain) : chain{served_chain} {}
  void send_result(net::websocket& client, const replay::outgoing_result& result) override {
    const auto bytes = chain.attach_block_data(result).pack_result();
    client.write_fragment(std::string_view{bytes}.substr(0, bytes.size() - 1), false);
    client.flush();
    send_time = steady::now();
    client.write_fragment(std::string_view{bytes}.substr(bytes.size() - 1), true);
  }

  const looped_chain& chain;
  std::atomic<steady::time_point> send_time;
};

/// Calls `publish` while `consumer` is blocked on `stream`, and returns the time at which the read completes.
steady::time_point measure_read_time(redis::connection& consumer, const std::string& stream,
                                     const std::function<void()>& publish) {
  consumer.send({"XREAD", "COUNT", "1", "BLOCK", "0", "STREAMS", stream, "$"});
  consumer.flush();
  std::this_thread::sleep_for(block_interval);
  publish();
  consumer.receive();
  return steady::now();
}

double get_percentile_ms(std::vector<double> seconds, std::size_t percent) {
  std::ranges::sort(seconds);
  return 1000 * seconds.at(seconds.size() * percent / 100);
}

}  // namespace

void measure_head_latency(const workload& source) {
  benchmark_fixture fixture{source, default_event_count, false};
  const auto behavior = std::make_shared<timestamping_behavior>(fixture.chain);
  fixture.node.update_content([&](replay::replay_content& content) { content.behavior = behavior; });
  test::process indexer{fixture.make_command({"start"}, {{"stop.after", ""}})};
  test::wait_until([&] { return fixture.redis.call({"EXISTS", fixture.keys.sync}).number == 1; });

  redis::connection consumer{fixture.redis.get_connection_options()};
  std::vector<double> indexer_latencies;
  std::vector<double> baseline_latencies;
  while (indexer_latencies.size() < std::min<std::size_t>(sample_count, fixture.chain.get_last_block() - 1)) {
    fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "0"});  // A deleted stream would be indexed again.
    fixture.redis.call({"DEL", "baseline"});
    const auto read_time = measure_read_time(consumer, fixture.keys.stream, [&] {
      fixture.node.update_content([](replay::replay_content& content) { content.apply_next_block(); });
    });
    indexer_latencies.push_back(get_seconds_between(behavior->send_time, read_time));

    const auto published = fixture.redis.call({"XRANGE", fixture.keys.stream, "-", "+"}).items;
    std::vector<std::string_view> entries(published.size());
    std::ranges::transform(published, entries.begin(),
                           [](const auto& entry) { return std::string_view{entry[1][1].text}; });
    auto& writer = fixture.redis.get_connection();
    writer.get_output_buffer().append(format_xadd_transaction("baseline", entries));
    steady::time_point start_time;
    const auto baseline_read_time = measure_read_time(consumer, "baseline", [&] {
      start_time = steady::now();
      writer.flush();
    });
    baseline_latencies.push_back(get_seconds_between(start_time, baseline_read_time));
    writer.discard_replies(entries.size() + 2, 0);
  }
  for (const std::size_t percent : {50U, 99U})
    fmt::print(
        "- Latency from the last byte of a block to a consumer, p{}: {:.2f} ms, {:.1f} times a plain MULTI/EXEC\n",
        percent, get_percentile_ms(indexer_latencies, percent),
        get_percentile_ms(indexer_latencies, percent) / get_percentile_ms(baseline_latencies, percent));

  const auto initial_cpu_seconds = indexer.get_cpu_seconds();
  std::this_thread::sleep_for(std::chrono::duration<double>{idle_seconds});
  fmt::print("- Idle at the head: {:.2f} % of a core\n",
             100 * (indexer.get_cpu_seconds() - initial_cpu_seconds) / idle_seconds);
}

}  // namespace windlass::bench
