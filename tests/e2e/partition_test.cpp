// Three hosts on a bridge, each in its own network namespace. A user namespace makes root privileges unnecessary.
#define CAF_SUITE partition
#include "tests/support/cluster_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

void run_shell(const std::string& script) {
  const auto result = run_process({"sh", "-ec", "PATH=$PATH:/usr/sbin; " + script});
  if (result.status != 0) throw operation_error{error_kind::refused, "{}: {}", script, result.err};
}

std::vector<std::string> add_network_namespace(std::vector<std::string> command) {
  command.insert(command.begin(), {"unshare", "--net"});
  return command;
}

struct decoder_host {
  decoder_host(const cluster_fixture& cluster, const std::string& member, std::string_view address)
      : bridge_port{member},
        node{add_network_namespace(cluster.make_decoder_command(member)),
             certificate{cluster.ca_directory, member}.get_environment()} {
    CAF_REQUIRE(node.wait_for_log_event("cluster_join_failed"));
    run_shell(
        fmt::format("ip link add name {0} up type veth peer name eth0 netns {1};"
                    "nsenter --net --target {1} sh -ec 'ip address add {2}/24 dev eth0; ip link set eth0 up'",
                    bridge_port, node.get_pid(), address));
    attach_to_bridge();
  }

  // The host's link stays up, so packets are dropped and neither side receives an error.
  void attach_to_bridge() const { run_shell("ip link set dev " + bridge_port + " master switch"); }
  void detach_from_bridge() const { run_shell("ip link set dev " + bridge_port + " nomaster"); }

  std::string bridge_port;
  process node;
};

void check_partition_recovery() {
  run_shell("ip link set lo up; ip link add name switch up type bridge; ip address add 192.0.2.1/24 dev switch");
  cluster_fixture cluster;
  cluster.cluster_address = fmt::format("192.0.2.1:{}", cluster.cluster_port);
  cluster.enable_mutual_tls();
  const auto indexer =
      cluster.start_indexer({{"cluster.listen", cluster.cluster_address}, {"workerPool.maxThreads", "0"}});
  const decoder_host east{cluster, "east", "192.0.2.2"};
  CAF_REQUIRE(cluster.wait_for_block());

  // `east` is the only decoder node, so the pool dispatches batches to it that it never receives.
  east.detach_from_bridge();
  cluster.produce_blocks(100);
  const decoder_host west{cluster, "west", "192.0.2.3"};
  CAF_CHECK(indexer.wait_for_log_event("host_evicted", {}, {"east"}));
  for (const auto& message : get_log_messages(indexer.get_stdout(), "host_evicted"))
    CAF_CHECK_GREATER(get_numbers(message).at(0), 0.0);  // The number of reassigned batches.
  CAF_REQUIRE(cluster.wait_for_block());

  west.detach_from_bridge();
  cluster.fork_chain(3);
  CAF_CHECK(cluster.wait_for_state("waiting-for-decoders"));
  CAF_CHECK(west.node.wait_for_log_event("cluster_disconnected"));

  east.attach_to_bridge();
  west.attach_to_bridge();
  CAF_CHECK(cluster.wait_for_actor_field("east", "host", "east"));
  CAF_CHECK(cluster.wait_for_actor_field("west", "host", "west"));
  cluster.produce_blocks(100);
  CAF_REQUIRE(cluster.wait_for_block());
  CAF_CHECK_EQUAL(cluster.describe_mismatch(), "");
}

}  // namespace

CAF_TEST(three hosts with TLS recover from network partitions) {
  if (std::getenv("WINDLASS_TEST_UNSHARED") != nullptr) return check_partition_recovery();
  // A process with threads cannot enter a user namespace, so this suite runs again inside one.
  process child_suite{{"unshare", "--map-root-user", "--net", get_source_path("tests/run-suite"),
                       get_program_path("windlass-tests"), "partition"},
                      {"WINDLASS_TEST_UNSHARED=1"}};
  if (child_suite.wait_for_exit(4 * test_timeout) != 0) CAF_FAIL(child_suite.get_output());
  CHECK_CONTAINS(child_suite.get_stdout(), "success: 100%");
}
