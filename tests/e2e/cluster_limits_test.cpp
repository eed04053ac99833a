// The limits on frames and connections of the cluster port.
#define CAF_SUITE cluster_limits
#include <caf/binary_serializer.hpp>
#include <caf/io/basp/header.hpp>
#include <caf/io/basp/version.hpp>

#include "tests/support/cluster_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

using caf::io::basp::message_type;
constexpr std::uint32_t gibibyte = 1024 * limits::mib;

std::string serialize_value(const auto& value) {
  std::vector<char> bytes;
  caf::binary_serializer sink{nullptr, bytes};
  CAF_REQUIRE(!sink(value));
  return {bytes.begin(), bytes.end()};
}

std::string make_header(message_type type, std::size_t payload_size) {
  const auto version = type == message_type::server_handshake ? caf::io::basp::version : 0;
  const caf::actor_id destination = type == message_type::direct_message ? 1 : 0;
  return serialize_value(
      caf::io::basp::header{type, 0, static_cast<std::uint32_t>(payload_size), version, 0, destination});
}

struct cluster_limits_fixture : cluster_fixture {
  /// Sends both handshake frames of a client, with a new node id.
  net::stream connect_with_handshake() {
    ++peer_count;
    const auto node_id = serialize_value(caf::make_node_id(peer_count, std::string(40, 'a')).value());
    const auto frame = make_header(message_type::client_handshake, node_id.size()) + node_id;
    auto peer = connect_to_port(cluster_port);
    peer.write(frame + frame);
    return peer;
  }

  std::uint32_t peer_count = 0;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_cluster_port, cluster_limits_fixture)

CAF_TEST(a frame header allocates no memory) {
  auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  const auto initial_memory_bytes = indexer.get_peak_memory_bytes();
  for (const auto type : {message_type::client_handshake, message_type::direct_message}) {
    auto unknown_peer = connect_to_port(cluster_port);
    unknown_peer.write(make_header(type, gibibyte));
    CAF_CHECK_EQUAL(read_to_end(unknown_peer), "");
  }
  CAF_CHECK(indexer.wait_for_log_event("peer_rejected"));
  const auto rejection_count = count_log_events(indexer.get_stdout(), "peer_rejected");

  auto oversized_peer = connect_with_handshake();
  oversized_peer.write(make_header(message_type::direct_message, UINT32_MAX));
  CAF_CHECK(indexer.wait_for_log_event("peer_rejected", {}, {"2146435072"}));
  CAF_CHECK_GREATER(count_log_events(indexer.get_stdout(), "peer_rejected"), rejection_count);

  auto incomplete_peer = connect_with_handshake();
  incomplete_peer.write(make_header(message_type::direct_message, gibibyte) + std::string(limits::mib, 'x'));
  CHECK_CONTAINS(read_to_end(incomplete_peer), "windlass");
  CAF_CHECK_LESS(indexer.get_peak_memory_bytes(), initial_memory_bytes + 64 * limits::mib);
}

CAF_TEST(a decoder node applies the same frame limits) {
  const net::server mock_indexer{{"127.0.0.1", cluster_port}, [](net::stream& client, const cancellation_ptr&) {
                                   client.write(make_header(message_type::server_handshake, gibibyte));
                                   read_to_end(client);
                                 }};
  auto decoder = start_decoder_node("member");
  CAF_REQUIRE(decoder.wait_for_log_event("cluster_join_failed"));
  CAF_CHECK_EQUAL(count_log_events(decoder.get_stdout(), "peer_rejected"), 1U);
  CAF_CHECK_LESS(decoder.get_peak_memory_bytes(), gibibyte / 2);
}

CAF_TEST(idle connections block neither a decoder node nor inspect) {
  const auto indexer = start_indexer({{"workerPool.maxThreads", "0"}});
  CAF_REQUIRE(wait_for_state("waiting-for-decoders"));
  std::vector<net::stream> idle_peers;
  idle_peers.reserve(400);
  for (int i = 0; i < 400; ++i) idle_peers.push_back(connect_to_port(cluster_port));
  CAF_CHECK_EQUAL(read_to_end(idle_peers[300]), "");
  CAF_CHECK_EQUAL(run_cluster_command({"inspect"}).status, 0);
  const auto decoder = start_decoder_node("member");
  CAF_CHECK(wait_for_block());
}

CAF_TEST(connections beyond the limit are rejected until others close) {
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  std::vector<net::stream> peers;
  const std::string heartbeat = make_header(message_type::heartbeat, 0);
  while (peers.size() < 256) {
    peers.emplace_back(connect_with_handshake()).peek();
    if (peers.size() % 16 == 0)
      for (auto& peer : peers) peer.write(heartbeat);
  }
  auto rejected_peer = connect_with_handshake();
  CAF_CHECK_EQUAL(read_to_end(rejected_peer), "");
  peers.clear();
  CAF_CHECK(wait_for_actor_field("supervisor", "state", "indexing"));
}

CAF_TEST(a batch that spans many read chunks is decoded by a remote node) {
  blockchain.add_block(
      {.rows = {{.code = "alpha"_n, .table = "blob"_n, .key = 1, .value = std::string(10 * limits::mib, 'x')}}});
  produce_blocks(3);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const auto expected = read_events();
  redis.call({"FLUSHALL"});
  enable_mutual_tls();
  const auto decoder = start_decoder_node("member");
  CAF_REQUIRE_EQUAL(run_indexer({{"workerPool.maxThreads", "0"}}).status, 0);
  CAF_CHECK(read_events() == expected);
}

CAF_TEST_FIXTURE_SCOPE_END()
