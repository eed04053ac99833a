// Measures `windlass serve`: one client's throughput and latency, and the cost of many filtered clients.
#include <sys/resource.h>

#include <future>
#include <list>
#include <set>
#include <thread>

#include "runtime/base/cursor.hpp"
#include "runtime/net/websocket.hpp"
#include "tests/benchmark/suites.hpp"

namespace windlass::bench {
namespace {

constexpr std::size_t many_client_count = 1000;
constexpr std::size_t fan_out_block_count = 30;
constexpr milliseconds chain_block_interval{500};
constexpr std::size_t latency_sample_count = 300;

std::string_view find_string_field(std::string_view json, std::string_view key_and_quote) {
  const auto offset = json.find(key_and_quote);
  if (offset == std::string_view::npos) return {};
  json.remove_prefix(offset + key_and_quote.size());
  return json.substr(0, json.find('"'));
}

/// Acknowledges every batch, and does not parse the events.
class api_client {
 public:
  api_client(std::uint16_t port, std::string_view subscribe_fields,
             cancellation_ptr cancellation = std::make_shared<cancellation_event>())
      : url_{model::parse_url(fmt::format("ws://127.0.0.1:{}/v1/events", port), "ws")},
        transport_{url_, {.timeout = test::test_timeout, .cancellation = std::move(cancellation)}},
        socket_{transport_, url_} {
    socket_.write_text(fmt::format(R"({{"type":"subscribe",{}}})", subscribe_fields));
  }

  /// Returns the batch's events, separated by commas.
  std::string_view read_batch() {
    auto text = read_text_frame();
    if (!text.starts_with(R"({"type":"events")")) throw operation_error{error_kind::refused, "serve sent {}", text};
    socket_.write_text(fmt::format(R"({{"type":"ack","cursor":"{}"}})", find_string_field(text, R"("cursor":")")));
    text.remove_suffix(std::string_view{"]}"}.size());
    return text.substr(text.find('[') + 1);
  }

 private:
  /// Bypasses Beast, whose UTF-8 validation takes longer than all of the server's work. `serve` does not fragment.
  std::string_view read_text_frame() {
    constexpr std::uint8_t final_text_frame = 0x81, length_16_bits = 126, length_64_bits = 127;
    for (;;) {
      const auto [type, short_length] = load_unaligned<std::array<std::uint8_t, 2>>(read_bytes(2).data());
      std::size_t length = short_length;
      if (short_length == length_16_bits) length = std::byteswap(load_unaligned<std::uint16_t>(read_bytes(2).data()));
      if (short_length == length_64_bits) length = std::byteswap(load_unaligned<std::uint64_t>(read_bytes(8).data()));
      const auto payload = read_bytes(length);
      if (type == final_text_frame) return payload;
    }
  }

  std::string_view read_bytes(std::size_t count) {
    message_.clear();
    while (message_.size() < count) {
      char* const output = message_.reserve(count - message_.size());
      message_.commit(output + transport_.read_some(output, count - message_.size()));
    }
    return message_.view();
  }

  model::url url_;
  net::stream transport_;
  net::websocket socket_;
  buffer message_;
};

struct api_server {
  explicit api_server(benchmark_fixture& fixture)
      : process{fixture.make_command({"serve"}, {{"api.listen", fmt::format("127.0.0.1:{}", port)}})} {
    test::wait_until(
        [this] { return try_invoke([this] { api_client{port, R"("from":"latest")"}.read_batch(); }).has_value(); });
  }

  std::uint16_t port = test::find_free_port();
  test::process process;
};

/// An indexer at the head of a chain that advances on request.
struct live_fixture : benchmark_fixture {
  explicit live_fixture(const workload& source) : benchmark_fixture{source, 2 * default_event_count, false} {
    test::wait_until([this] { return redis.call({"EXISTS", keys.sync}).number == 1; });
  }
  void add_block() {
    node.update_content([](replay::replay_content& content) { content.apply_next_block(); });
  }

  test::process indexer{make_command({"start"}, {{"stop.after", ""}})};
};

void measure_api_throughput(const workload& source, const std::string& format) {
  benchmark_fixture fixture{source, default_event_count};
  fixture.settings["stream.format"] = format;
  fixture.measure_indexing();
  const auto last_block = std::to_string(fixture.chain.get_last_block());
  const auto last_event =
      test::split_lines(test::run_process(fixture.make_command({"tail", "--no-follow", "--from", last_block})).out)
          .back();
  const api_server server{fixture};
  const auto [ratio, api_seconds] = get_median_run(
      [&] {
        const auto tail_seconds =
            fixture.measure_command(fixture.make_command({"tail", "--no-follow"})).elapsed_seconds;
        const auto start_time = steady::now();
        for (api_client client{server.port, R"("from":"oldest")"}; !client.read_batch().ends_with(last_event);) {
        }
        const auto seconds = get_seconds_between(start_time, steady::now());
        return std::pair{tail_seconds / seconds, seconds};
      },
      &std::pair<double, double>::first, 7);
  fmt::print("- One unfiltered client, {}: {:.0f}k events/s, {:.2f} times the rate of `tail`\n", format,
             fixture.get_event_count() / api_seconds / 1000, ratio);
}

/// Each client selects the transfers to one account. The clients beyond the workload's accounts match nothing.
std::vector<std::string> make_client_filters(const looped_chain& chain) {
  std::set<std::string> accounts;
  chain.encode_batches([&](const model::encoded_events& batch) {
    batch.for_each_payload([&](std::string_view event) {
      if (accounts.size() < many_client_count) accounts.emplace(find_string_field(event, R"("to":")"));
    });
  });
  accounts.erase("");
  while (accounts.size() < many_client_count) accounts.insert(fmt::format("~{}", accounts.size()));
  std::vector<std::string> filters;
  filters.reserve(accounts.size());
  for (const auto& account : accounts)
    filters.push_back(fmt::format(R"("from":"latest","filters":[{{"kind":"action","data":{{"to":"{}"}}}}])", account));
  return filters;
}

void measure_fan_out(const workload& source, std::size_t client_count) {
  live_fixture fixture{source};
  api_server server{fixture};
  const auto filters = make_client_filters(looped_chain{source, 1});
  std::atomic<std::size_t> received_bytes = 0;
  std::atomic<std::size_t> connected_count = 0;
  std::list<std::jthread> clients;
  for (const auto& filter : std::span{filters}.first(client_count))
    clients.emplace_back([&](const std::stop_token& stop_token) {
      const auto cancellation = std::make_shared<cancellation_event>();
      const std::stop_callback on_stop{stop_token, [&] { cancellation->cancel(); }};
      ignore_errors([&] {
        api_client client{server.port, filter, cancellation};
        client.read_batch();
        ++connected_count;
        ignore_errors([&] {
          for (;;) received_bytes += client.read_batch().size();
        });
        --connected_count;
      });
    });
  test::wait_until([&] { return connected_count == client_count; });

  const auto read_redis_cpu_seconds = [&] {
    auto usage = fixture.redis.get_connection().read_info("cpu");
    return std::stod(usage["used_cpu_sys"]) + std::stod(usage["used_cpu_user"]);
  };
  const auto initial_redis_seconds = read_redis_cpu_seconds();
  const auto initial_server_seconds = server.process.get_cpu_seconds();
  const auto initial_output = fixture.redis.get_connection().read_info("stats")["total_net_output_bytes"];
  for (std::size_t i = 0; i < fan_out_block_count; ++i) {
    fixture.add_block();
    std::this_thread::sleep_for(chain_block_interval);
    test::wait_until(
        [&] { return fixture.redis.call({"HGET", fixture.keys.sync, "block_num"}).text == std::to_string(i + 2); });
  }
  if (connected_count != client_count)
    throw operation_error{error_kind::refused, "{} of {} clients are connected", connected_count.load(), client_count};
  const auto output_bytes = std::stod(fixture.redis.get_connection().read_info("stats")["total_net_output_bytes"]) -
                            std::stod(initial_output);
  fmt::print("| {} | {:.1f} | {:.3f} | {:.1f} | {:.2f} | {} |\n", client_count,
             static_cast<double>(received_bytes) / limits::mib, read_redis_cpu_seconds() - initial_redis_seconds,
             output_bytes / limits::mib, server.process.get_cpu_seconds() - initial_server_seconds,
             server.process.get_peak_memory_bytes() / limits::mib);
}

/// Both readers wait for the same block, so each difference is free of the indexer's variance.
void measure_added_latency(const workload& source) {
  live_fixture fixture{source};
  const api_server server{fixture};
  api_client client{server.port, R"("from":"latest")"};
  client.read_batch();
  redis::connection direct_reader{fixture.redis.get_connection_options()};
  std::vector<double> added_ms;
  while (added_ms.size() < std::min<std::size_t>(latency_sample_count, fixture.chain.get_last_block() - 1)) {
    auto direct_time = std::async(std::launch::async, [&] {
      direct_reader.call({"XREAD", "COUNT", "1", "BLOCK", "0", "STREAMS", fixture.keys.stream, "$"});
      return steady::now();
    });
    std::this_thread::sleep_for(milliseconds{15});
    fixture.add_block();
    auto events = client.read_batch();
    while (events.empty()) events = client.read_batch();
    const auto api_time = steady::now();
    while (!events.ends_with(R"("last_in_block":true})")) events = client.read_batch();
    added_ms.push_back(1000 * get_seconds_between(direct_time.get(), api_time));
  }
  std::ranges::sort(added_ms);
  fmt::print(
      "- Latency of a block's first event after a blocked Redis reader has it: median {:.2f} ms, p99 {:.2f} ms\n",
      added_ms[added_ms.size() / 2], added_ms[added_ms.size() * 99 / 100]);
}

}  // namespace

void measure_api(const workload& source) {
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  file_limit.rlim_cur = file_limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &file_limit);

  measure_added_latency(source);
  for (const auto* const format : {"json", "msgpack"}) measure_api_throughput(source, format);
  fmt::print(
      "\n| Filtered clients | Delivered MiB | Redis CPU seconds | Redis output MiB | `serve` CPU seconds | `serve` "
      "peak MiB |\n|--:|--:|--:|--:|--:|--:|\n");
  for (const auto client_count : {0UZ, 1UZ, many_client_count}) measure_fan_out(source, client_count);
}

}  // namespace windlass::bench
