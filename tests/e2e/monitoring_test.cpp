// The health, metrics and status endpoints, and the status page.
#define CAF_SUITE monitoring
#include "runtime/base/text.hpp"
#include "tests/support/cluster_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct monitoring_fixture : cluster_fixture {
  monitoring_fixture() { settings["health.lagThresholdSeconds"] = "1000000000"; }

  /// Returns -1 if `series` does not exist.
  double get_metric(const std::string& series) const {
    for (const auto& line : split_lines(send_http_request("/metrics").body))
      if (line.starts_with("parser2_" + series + ' ')) return std::stod(line.substr(line.find(' ')));
    return -1;
  }
  bool wait_for_metric(const std::string& series, double value) const {
    return wait_until([&] { return get_metric(series) == value; });
  }

  /// Returns the status codes of /health, /health/live and /health/ready.
  std::string get_health_statuses() const {
    return fmt::format("{} {} {}", send_http_request("/health").status, send_http_request("/health/live").status,
                       send_http_request("/health/ready").status);
  }

  std::string get_stored_status() { return run_command({"status", "--json"}).out; }

  /// Creates `group`, which reads nothing, and returns backpressure thresholds that the 30 blocks exceed.
  setting_map prepare_backpressure(const std::string& group) {
    redis.call({"XGROUP", "CREATE", keys.stream, group, "0", "MKSTREAM"});
    return {{"backpressure.highWater", "20"}, {"backpressure.lowWater", "10"}};
  }

  std::string request_status_line(const std::string& request) const {
    auto client = connect_to_port(http_port);
    client.write(request);
    return std::string{split_text(read_to_end(client), '\r').at(0)};
  }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_http, monitoring_fixture)

CAF_TEST(health has the parser2 response format and is ready only while indexing) {
  const auto indexer = start_indexer({{"workerPool.maxThreads", "0"}});
  CAF_REQUIRE(wait_for_state("waiting-for-decoders"));
  CAF_CHECK_EQUAL(get_health_statuses(), "503 200 503");  // Without an indexed block, no lag threshold is met.
  CAF_CHECK_EQUAL(get_json_value(send_http_request("/health").body, "/status"), "degraded");

  run_cluster_command({"scale", "--actors", "1"});
  CAF_CHECK(wait_until([&] { return get_health_statuses() == "200 200 200"; }));
  const auto health_body = send_http_request("/health/").body;
  CAF_CHECK_EQUAL(get_json_value(health_body, "/status"), "ok");
  CAF_CHECK_EQUAL(std::stod(get_json_value(health_body, "/lagThresholdSeconds")), 1e9);
  CAF_CHECK_GREATER_OR_EQUAL(std::stod(get_json_value(health_body, "/indexingLagSeconds")), 0.0);

  redis.kill();
  CAF_CHECK(wait_until([&] { return get_health_statuses() == "200 200 503"; }));
}

CAF_TEST(health is degraded once the last block is too old) {
  // The timestamps of later blocks are in the future.
  const auto indexer = start_indexer({{"health.lagThresholdSeconds", "0.001"}, {"confirmations", "28"}});
  // Until the Supervisor has received a checkpoint, the lag is the time since the start.
  CAF_REQUIRE(wait_for_metric("indexed_block", 2));
  CAF_CHECK(wait_until([&] { return get_metric("indexing_lag_seconds") > 0.001; }));
  CAF_CHECK_EQUAL(get_health_statuses(), "503 200 503");
}

CAF_TEST(a standby is alive and not ready) {
  const auto leader = start_indexer({{"health.enabled", ""}, {"cluster.listen", ""}});
  CAF_REQUIRE(wait_for_block());
  const auto standby = start_indexer({{"health.lagThresholdSeconds", "0"}});
  CAF_REQUIRE(wait_for_state("standby"));
  CAF_CHECK_EQUAL(get_health_statuses(), "200 200 503");
  CAF_CHECK_EQUAL(get_metric("standby"), 1.0);
}

CAF_TEST(metrics match the stream) {
  const auto indexer =
      start_indexer({{"health.enabled", ""}, {"metrics.enabled", "true"}, {"metrics.port", std::to_string(http_port)}});
  CAF_REQUIRE(wait_for_block());
  fork_chain(2);
  CAF_CHECK(wait_for_metric("indexed_block", 31));
  const auto published_events = read_events();
  for (const std::string kind : {"action", "delta", "native-delta", "fork"})
    CAF_CHECK_EQUAL(get_metric("events_published_total{kind=\"" + kind + "\"}"),
                    static_cast<double>(std::ranges::count_if(
                        published_events, [&](const auto& event) { return get_json_value(event, "/kind") == kind; })));
  CAF_CHECK(wait_for_metric("stream_length", static_cast<double>(published_events.size())));
  CAF_CHECK_EQUAL(get_metric("blocks_processed_total"), 33.0);
  CAF_CHECK_EQUAL(get_metric("block_processing_duration_seconds_count"), 33.0);
  CAF_CHECK_EQUAL(get_metric("forks_total"), 1.0);
  CAF_CHECK_EQUAL(get_metric("decoders"), 2.0);
  for (const auto* const series : {"abi_cache_hits_total", "abi_cache_misses_total", "commit_duration_seconds_count"})
    CAF_CHECK_GREATER(get_metric(series), 0.0);
  for (const auto* const series : {"xtrimmed_entries_total", "block_processing_errors_total", "worker_pool_queue_depth",
                                   "backpressure_pause_seconds_total", "reconnects_total"})
    CAF_CHECK_EQUAL(get_metric(series), 0.0);
  CAF_CHECK(wait_until([&] { return get_metric("credit_blocks") > 0; }));

  redis.call({"CLIENT", "KILL", "TYPE", "normal"});
  CAF_CHECK(wait_until([&] { return get_metric("reconnects_total") > 0; }));
}

CAF_TEST(the manual lists every metric and the alerts use only served metrics) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_state("indexing"));
  const auto manual = read_file(get_source_path("docs/monitoring.md"));
  const auto metrics_text = send_http_request("/metrics").body;
  for (const auto& line : split_lines(metrics_text))
    if (line.starts_with("# TYPE parser2_"))
      CHECK_CONTAINS(manual, '`' + std::string{split_text(line, ' ').at(2).substr(8)});
  const auto alerts = read_file(get_source_path("config/prometheus-alerts.yaml"));
  for (const auto word : split_text(alerts, ' '))
    if (const auto offset = word.find("parser2_"); offset != std::string_view::npos)
      CHECK_CONTAINS(metrics_text, "# TYPE " + std::string{split_text(word.substr(offset), '[').at(0)} + ' ');
}

CAF_TEST(status is the same over HTTP and from Redis and names the group that blocks trimming) {
  settings["chain.environmentId"] = "staging";
  auto indexer = start_indexer(prepare_backpressure("slow-group"));
  CAF_REQUIRE(wait_for_state("paused"));
  const auto get_indexed_block_text = [&] { return std::to_string(get_indexed_block()); };
  CAF_CHECK(wait_until([&] { return get_json_value(get_stored_status(), "/state") == "paused"; }));
  CAF_CHECK(wait_until(
      [&] { return get_json_value(send_http_request("/status").body, "/backlog/heldByGroup") == "slow-group"; }));
  for (const auto& status : {get_stored_status(), send_http_request("/status").body}) {
    CAF_CHECK_EQUAL(get_json_value(status, "/environment"), "staging");
    CAF_CHECK_EQUAL(get_json_value(status, "/generation"), "1");
    CAF_CHECK_EQUAL(get_json_value(status, "/indexedBlock"), get_indexed_block_text());
    CAF_CHECK_EQUAL(get_json_value(status, "/lastCommittedRange/to"), get_indexed_block_text());
    CAF_CHECK_EQUAL(get_json_value(status, "/observedHead"), "30");
    CHECK_CONTAINS(get_json_value(status, "/lastCommitAt"), "T");
    CAF_CHECK_EQUAL(get_json_value(status, "/errorCode"), "null");
    CAF_CHECK_EQUAL(get_json_value(status, "/backlog/heldByGroup"), "slow-group");
  }
  CHECK_CONTAINS(run_command({"status"}).out, "backlog.heldByGroup       slow-group\n");
  CAF_CHECK_EQUAL(get_metric("paused"), 1.0);
  CAF_CHECK_GREATER(get_metric("backpressure_pause_seconds_total"), 0.0);

  indexer.send_signal(SIGKILL);
  CAF_CHECK(wait_until([&] { return get_json_value(get_stored_status(), "/state") == "no-leader"; }));
}

CAF_TEST(a pause for Redis memory is reported in the state and the metrics and the log) {
  produce_blocks(3000);
  const auto used_memory = std::stoul(redis.get_connection().read_info("memory")["used_memory"]);
  redis.call({"CONFIG", "SET", "maxmemory", std::to_string(used_memory + limits::mib)});
  const auto indexer = start_indexer();
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "redis-memory"));
  CAF_CHECK(wait_for_metric("paused", 1));
  CAF_CHECK(wait_until([&] { return get_json_value(get_stored_status(), "/state") == "paused"; }));
  redis.call({"CONFIG", "SET", "maxmemory", "0"});
  CAF_CHECK(indexer.wait_for_log_event("backpressure_resumed"));
  CAF_CHECK(wait_for_block());
}

CAF_TEST(a pause that prevents finality names the subscription and the limit) {
  redis.call({"XGROUP", "CREATE", keys.stream, "payouts", "0", "MKSTREAM"});
  const auto indexer = start_indexer({{"backpressure.maxBytes", "2000"}, {"backpressure.pollMs", "20"}});
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "max-bytes"));
  redis.call({"HSET", keys.holds, "payouts", "irreversible"});
  CAF_CHECK_EQUAL(get_json_value(get_stored_status(), "/backlog/finalityNotice"), "null");  // All entries are final.

  // The consumer acknowledges the final entries, and does not read the others.
  const auto final_count = blockchain.get_expected_events(0, blockchain.get_irreversible_block()).size();
  std::size_t read_count = 0;
  CAF_REQUIRE(wait_until([&] {
    const auto page = redis.call({"XREADGROUP", "GROUP", "payouts", "primary", "COUNT",
                                  std::to_string(final_count - read_count), "NOACK", "STREAMS", keys.stream, ">"});
    read_count += page.is_nil() ? 0 : page[0][1].items.size();
    return read_count == final_count;
  }));
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "max-bytes", {"payouts", "reversible", "finality"}));
  CAF_REQUIRE(wait_until([&] { return get_json_value(get_stored_status(), "/backlog/finalityNotice") != "null"; }));
  const auto reversible_count = std::to_string(get_stream_length());
  for (const auto& status : {get_stored_status(), send_http_request("/status").body}) {
    CAF_CHECK_EQUAL(get_json_value(status, "/backlog/pausedBy"), "max-bytes");
    CAF_CHECK_EQUAL(get_json_value(status, "/backlog/reversibleEvents"), reversible_count);
    CHECK_FACTS(get_json_value(status, "/backlog/finalityNotice"), "payouts", reversible_count,
                "backpressure.maxBytes");
  }
}

CAF_TEST(no report contains a secret even after failures) {
  const std::string secret = "hunter2";
  redis.call({"CONFIG", "SET", "requirepass", secret});
  redis.password = secret;
  const auto make_url_with_secrets = [&](std::string_view scheme, std::uint16_t port) {
    return fmt::format("'{0}://user:{1}@127.0.0.1:{2}/{1}?key={1}'", scheme, secret, port);
  };
  settings["redis.password"] = secret;
  settings["ship.url"] = fmt::format("[{}, {}]", make_url_with_secrets("ws", find_free_port()),
                                     make_url_with_secrets("ws", node.server.get_port()));
  settings["chain.url"] = make_url_with_secrets("http", node.server.get_port());
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_actor_field(get_actor_tree(), "reader", "lastError"), "node-unreachable");
  for (const auto& report :
       {send_http_request("/status").body, send_http_request("/health").body, send_http_request("/metrics").body,
        send_http_request("/").body, get_actor_tree(), get_stored_status(),
        run_command({"start", "--caf", "dump-config"}).out, indexer.get_output()}) {
    CAF_CHECK_NOT_EQUAL(report, "");
    CAF_CHECK_EQUAL(count_occurrences(secret, report), 0U);
  }
}

CAF_TEST(the HTTP server rejects oversized and unsupported requests) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_state("indexing"));
  CHECK_CONTAINS(indexer.get_stdout(), fmt::format("http://127.0.0.1:{}/", http_port));
  CAF_CHECK_EQUAL(send_http_request("/nonexistent").status, 404U);
  CAF_CHECK_EQUAL(send_http_request("/status", "POST").status, 405U);
  CHECK_CONTAINS(request_status_line("HEAD /metrics?x=1 HTTP/1.1\r\n\r\n"), " 200 ");
  CHECK_CONTAINS(request_status_line("\x16\x03\x01 not HTTP\r\n\r\n"), " 400 ");
  CHECK_CONTAINS(
      request_status_line("GET / HTTP/1.1\r\nX: " + std::string(limits::http_request_bytes, 'x') + "\r\n\r\n"),
      " 431 ");
  CHECK_CONTAINS(
      request_status_line(fmt::format("GET / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", limits::http_request_bytes + 1)),
      " 413 ");
}

CAF_TEST(the oldest idle connections are closed to accept new clients) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_state("indexing"));
  std::vector<net::stream> idle_clients;
  while (idle_clients.size() < 2 * limits::http_connections) idle_clients.push_back(connect_to_port(http_port));
  CAF_CHECK_EQUAL(send_http_request("/health/live").status, 200U);
  const auto receives_response = [](net::stream& client) {
    ignore_errors([&] { client.write("GET /health/live HTTP/1.1\r\n\r\n"); });
    return !read_to_end(client).empty();
  };
  CAF_CHECK(!receives_response(idle_clients.at(limits::http_connections - 1)));
  CAF_CHECK(receives_response(idle_clients.back()));
}

CAF_TEST(the status page works in a browser) {
  const std::string markup = "<img src=x onerror=alert(1)>";
  settings["chain.environmentId"] = markup;
  const auto indexer = start_indexer(prepare_backpressure(markup));
  const auto member = start_decoder_node(markup);
  CAF_REQUIRE(wait_for_actor_field(markup, "state", "idle"));
  const auto browser =
      run_process({"node", get_source_path("tests/js/status_page.mjs"), fmt::format("http://127.0.0.1:{}/", http_port),
                   markup, get_program_path("status-page.png")});
  CAF_CHECK_EQUAL(browser.err, "");
  CAF_CHECK_EQUAL(browser.status, 0);
}

CAF_TEST_FIXTURE_SCOPE_END()
