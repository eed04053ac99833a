// Remote decoder nodes: joining, eviction, scaling and mutual TLS.
#define CAF_SUITE cluster
#include "runtime/base/text.hpp"
#include "tests/support/cluster_fixture.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct remote_decoders_fixture : cluster_fixture {
  remote_decoders_fixture() { settings["workerPool.maxThreads"] = "0"; }

  /// Suspends `member`, the pool's only decoder node, and waits until a batch has been dispatched to it.
  void suspend_with_batch_in_flight(process& member) {
    CAF_REQUIRE(wait_for_block());
    member.send_signal(SIGSTOP);
    produce_blocks(20);
    CAF_REQUIRE(wait_until([&] {
      const auto batch_count =
          get_actor_field(get_json_value(send_http_request("/status").body, "/actors"), "pool", "inFlight");
      return parse_number<unsigned>(batch_count) > 0U;
    }));
  }

  /// Extends the chain through a fork, and checks that the stream matches it.
  void check_indexing_continues() {
    fork_chain(3);
    produce_blocks(20);
    CAF_REQUIRE(wait_for_block());
    CAF_CHECK_EQUAL(describe_mismatch(), "");
  }

  std::string get_decoder_count() const { return get_json_value(send_http_request("/status").body, "/decoders"); }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(without_local_decoders, remote_decoders_fixture)

CAF_TEST(a decoder node started before the indexer produces the same stream as local decoders) {
  produce_blocks(300);
  const auto decoder_node = start_decoder_node("member");
  CAF_REQUIRE(decoder_node.wait_for_log_event("cluster_join_failed"));
  for (const setting_map& policy_settings :
       {setting_map{{"publish.blockEvents", "true"}},
        setting_map{{"stream.format", "msgpack"}, {"publish.exclude", "[beta]"}}}) {
    redis.call({"FLUSHALL"});
    CAF_REQUIRE_EQUAL(run_indexer(policy_settings).status, 0);
    const auto remote_events = read_events();
    redis.call({"FLUSHALL"});
    auto local_settings = policy_settings;
    local_settings.insert({{"cluster.listen", ""}, {"workerPool.maxThreads", "2"}});
    CAF_REQUIRE_EQUAL(run_indexer(local_settings).status, 0);
    CAF_CHECK_GREATER(remote_events.size(), 300U);
    CAF_CHECK(remote_events == read_events());
  }
}

CAF_TEST(an empty pool waits for decoders and reports that state) {
  const auto indexer = start_indexer();
  CAF_CHECK(indexer.wait_for_log_event("decoder_pool_empty"));
  CAF_CHECK(wait_for_state("waiting-for-decoders"));
  CAF_CHECK_EQUAL(get_actor_field(get_actor_tree(), "pool", "state"), "waiting-for-decoders");
  CAF_CHECK_EQUAL(get_indexed_block(), 0U);
  const auto decoder_node = start_decoder_node("member");
  check_indexing_continues();
  CAF_CHECK(wait_for_state("indexing"));
}

CAF_TEST(a decoder node rejoins after a restart of either process) {
  auto member = start_decoder_node("member");
  for (const int signal_number : {SIGKILL, SIGTERM}) {
    auto indexer = start_indexer();
    check_indexing_continues();
    indexer.send_signal(signal_number);
    indexer.wait_for_exit();
  }
  const auto indexer = start_indexer();
  check_indexing_continues();
  member.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(member.wait_for_exit(), 0);
  CAF_CHECK(wait_for_state("waiting-for-decoders"));
  const auto restarted_member = start_decoder_node("member");
  check_indexing_continues();
}

CAF_TEST(the pool reassigns batches when a decoder node is killed) {
  const auto indexer = start_indexer();
  auto killed_node = start_decoder_node("killed-decoder");
  suspend_with_batch_in_flight(killed_node);
  const auto replacement_node = start_decoder_node("replacement");
  killed_node.send_signal(SIGKILL);
  CAF_CHECK(indexer.wait_for_log_event("host_evicted", {}, {"killed-decoder"}));
  for (const auto& message : get_log_messages(indexer.get_stdout(), "host_evicted"))
    CAF_CHECK_GREATER(get_numbers(message).at(0), 0.0);  // The number of reassigned batches.
  check_indexing_continues();
}

CAF_TEST(a suspended decoder node is evicted and rejoins when it resumes) {
  const auto indexer = start_indexer();
  auto suspended_node = start_decoder_node("suspended-decoder");
  suspend_with_batch_in_flight(suspended_node);
  {
    const auto replacement_node = start_decoder_node("replacement");
    CAF_CHECK(indexer.wait_for_log_event("host_evicted", {}, {"suspended-decoder"}));
    for (const auto& message : get_log_messages(indexer.get_stdout(), "host_evicted"))
      CAF_CHECK_GREATER(get_numbers(message).at(0), 0.0);  // The number of reassigned batches.
    check_indexing_continues();
  }
  suspended_node.send_signal(SIGCONT);
  check_indexing_continues();
}

CAF_TEST(a decoder node that lost jobs on a half open connection rejoins as a new member) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_state("waiting-for-decoders"));
  // Each job depends on the ABI changes of the previous job. The proxy first blocks the direction to the decoder
  // node, and 2 seconds later the direction to the indexer.
  std::atomic<steady::time_point> partition_time = steady::time_point::max();
  cancellation_event partition_end;
  const proxy partition_proxy{
      cluster_port, [&]() -> proxy::fault_injector {
        return [&, connect_time = steady::now()](proxy::direction traffic_direction, std::string_view) {
          const milliseconds grace_period{traffic_direction == proxy::direction::to_client ? 0 : 2000};
          if (connect_time < partition_time.load() && steady::now() - grace_period > partition_time.load())
            ignore_errors([&] { partition_end.sleep(test_timeout); });
          return proxy::forwarding_action{};
        };
      }};
  cluster_address = fmt::format("127.0.0.1:{}", partition_proxy.get_port());
  const auto member = start_decoder_node("member");
  CAF_REQUIRE(wait_for_block());
  partition_time = steady::now();
  produce_blocks(40);
  CAF_CHECK(member.wait_for_log_event("cluster_disconnected"));
  check_indexing_continues();
  CAF_CHECK_GREATER(count_log_events(indexer.get_stdout(), "host_evicted", "disconnected"), 0U);
  partition_end.cancel();
}

CAF_TEST(scale resizes the indexer or a member at run time) {
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_state("waiting-for-decoders"));
  CHECK_FACTS(run_cluster_command({"scale", "--actors", "3"}).out, "indexer", "3", "0");
  check_indexing_continues();
  const auto member = start_decoder_node("remote-1");
  CAF_REQUIRE(wait_for_actor_field("remote-1", "state", "idle"));
  CHECK_FACTS(run_cluster_command({"scale", "--actors", "4", "--member", "remote-1"}).out, "remote-1", "4", "1");
  CAF_CHECK_EQUAL(run_cluster_command({"scale", "--actors", "0"}).status, 0);
  check_indexing_continues();
  CAF_CHECK(wait_until([&] { return count_occurrences("\"decoder", get_actor_tree()) == 4; }));
  CAF_CHECK_EQUAL(get_actor_field(get_actor_tree(), "decoder4", "host"), "remote-1");

  const auto unknown_member_result = run_cluster_command({"scale", "--actors", "1", "--member", "nonexistent"});
  CAF_CHECK_EQUAL(unknown_member_result.status, 1);
  CHECK_FACTS(unknown_member_result.err, "nonexistent", "indexer", "remote-1");

  indexer.send_signal(SIGTERM);
  indexer.wait_for_exit();
  const auto restarted_indexer = start_indexer();
  CAF_CHECK(wait_until([&] { return get_decoder_count() == "4"; }));
}

CAF_TEST(a non loopback address is rejected without mutual TLS) {
  cluster_address = fmt::format("0.0.0.0:{}", cluster_port);
  settings["cluster.listen"] = cluster_address;
  for (const auto& result :
       {run_command({"start"}), run_windlass({"validate", write_config()}), run_process(make_decoder_command("member")),
        run_cluster_command({"inspect"}), run_cluster_command({"scale", "--actors", "1"})}) {
    CAF_CHECK_EQUAL(result.status, 1);
    CHECK_FACTS(result.err, "loopback", "TLS");
  }
  enable_mutual_tls();
  CAF_CHECK_EQUAL(run_windlass({"validate", write_config()}).status, 0);
  const certificate foreign_certificate{files.get_path("foreign"), "untrusted"};
  const auto get_validation_error = [&](const setting_map& tls_settings) {
    return run_windlass({"validate", write_config(tls_settings)}).err;
  };
  CHECK_FACTS(get_validation_error({{"cluster.tls.ca", ""}}), "cluster.tls.cert", "CA");
  CHECK_FACTS(get_validation_error({{"cluster.tls.cert", files.get_path("missing")}}), files.get_path("missing"),
              "PEM");
  CHECK_FACTS(get_validation_error({{"cluster.tls.key", foreign_certificate.key}}), foreign_certificate.key);
  CHECK_FACTS(get_validation_error({{"cluster.tls.ca", foreign_certificate.ca}}), foreign_certificate.ca,
              "unable to get local issuer certificate");
}

CAF_TEST(unauthenticated peers are rejected without affecting members) {
  enable_mutual_tls();
  const auto indexer = start_indexer();
  const auto member = start_decoder_node("member");
  CAF_REQUIRE(wait_for_block());
  auto idle_peer = connect_to_port(cluster_port);

  auto invalid_peer = connect_to_port(cluster_port);
  invalid_peer.write(std::string(1000, '\xfe'));
  CAF_CHECK_EQUAL(count_occurrences("windlass", read_to_end(invalid_peer)), 0U);
  check_indexing_continues();

  const auto anonymous_result = run_process({"openssl", "s_client", "-quiet", "-connect", cluster_address});
  CHECK_CONTAINS(anonymous_result.err, "certificate required");
  check_indexing_continues();

  // The first client trusts the indexer's CA, so the indexer rejects the connection. The second client trusts only
  // the foreign CA, so it must reject the indexer's certificate.
  certificate foreign_certificate{files.get_path("foreign"), "untrusted"};
  const auto foreign_ca_environment = foreign_certificate.get_environment();
  foreign_certificate.ca =
      files.write_file("both.pem", read_file(foreign_certificate.ca) + read_file(settings["cluster.tls.ca"]));
  const std::vector<std::string> scale_arguments{"scale", "--actors", "5", "--node", cluster_address};
  CHECK_FACTS(run_windlass(scale_arguments, foreign_certificate.get_environment()).err, cluster_address,
              "cluster.listen");
  CHECK_CONTAINS(run_windlass(scale_arguments, foreign_ca_environment).err, "certificate");
  CAF_CHECK_EQUAL(run_windlass(scale_arguments).status, 1);
  CHECK_FACTS(
      run_cluster_command({"scale", "--actors", "5", "--caf", R"(middleman.app-identifiers=["windlass-0.0.0"])"}).err,
      cluster_address, "cluster.listen");
  check_indexing_continues();

  CAF_CHECK_EQUAL(read_to_end(idle_peer), "");
  CAF_CHECK_EQUAL(get_decoder_count(), "1");
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "host_evicted"), 0U);
  CAF_CHECK(indexer.wait_for_log_event("peer_rejected", {}, {"127.0.0.1"}));
}

CAF_TEST(invalid data on a port without TLS does not affect members) {
  const auto indexer = start_indexer();
  const auto member = start_decoder_node("member");
  CAF_REQUIRE(wait_for_block());
  auto http_client = connect_to_port(cluster_port);
  http_client.write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  read_to_end(http_client);
  check_indexing_continues();
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "host_evicted"), 0U);
}

CAF_TEST_FIXTURE_SCOPE_END()
