// The `inspect` command, the actor registry and the `--caf` options.
#define CAF_SUITE inspection
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/io/middleman.hpp>
#include <caf/scoped_actor.hpp>

#include "messages/actors.hpp"
#include "runtime/base/text.hpp"
#include "tests/support/cluster_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct running_cluster_fixture : cluster_fixture {
  running_cluster_fixture() {
    CAF_REQUIRE(wait_for_block());
    CAF_REQUIRE(wait_for_actor_field("remote", "state", "idle"));
  }

  /// Returns the actor names in `tree`, each prefixed with one dash per level of depth.
  static std::string format_tree(const std::string& tree) {
    std::string text;
    for (int i = 0; get_json_value(tree, fmt::format("/{}", i)) != "(none)"; ++i)
      text += std::string(std::stoul(get_json_value(tree, fmt::format("/{}/depth", i))), '-') +
              get_json_value(tree, fmt::format("/{}/name", i)) + ' ';
    return text;
  }

  process indexer = start_indexer();
  process member = wait_for_state("indexing") ? start_decoder_node("remote")
                                              : throw operation_error{error_kind::internal, "{}", indexer.get_output()};
};

/// A third-party program that uses CAF and the indexer's message types.
struct external_client {
  explicit external_client(std::uint16_t port) : indexer_node{*system.middleman().connect("127.0.0.1", port)} {}

  caf::actor find_actor(std::string_view registry_key) {
    const caf::string_view key{registry_key.data(), registry_key.size()};
    return caf::actor_cast<caf::actor>(system.middleman().remote_lookup(caf::atom_from_string(key), indexer_node));
  }

  struct client_config : caf::actor_system_config {
    client_config() {
      const std::string version{trim_whitespace(split_text(run_windlass({"--version"}).out, ' ').at(1))};
      add_message_types<caf::id_block::windlass>();
      load<caf::io::middleman>();
      set("middleman.app-identifiers", std::vector{"windlass-" + version});
      set("middleman.heartbeat-interval", caf::timespan{milliseconds{500}});
    }
  } config;
  caf::actor_system system{config};
  caf::scoped_actor self{system};
  caf::node_id indexer_node;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_member, running_cluster_fixture)

CAF_TEST(inspect shows the actor tree of all hosts) {
  const auto full_tree = get_actor_tree();
  CAF_CHECK_EQUAL(
      format_tree(full_tree),
      "supervisor -reader -pool --indexer ---decoder1 ---decoder2 --remote ---decoder1 -publisher -checkpointer ");
  CAF_CHECK_EQUAL(get_actor_field(full_tree, "reader", "state"), "reading");
  CAF_CHECK_GREATER(std::stoul(get_actor_field(full_tree, "reader", "credit")), 0U);
  CAF_CHECK_GREATER(std::stod(get_actor_field(full_tree, "publisher", "rate")), 0.0);

  const auto subtree = run_cluster_command({"inspect", "remote", "--json"}).out;
  CAF_CHECK_EQUAL(format_tree(subtree), "remote -decoder1 ");
  CAF_CHECK_EQUAL(get_actor_field(subtree, "decoder1", "host"), "remote");
  CHECK_CONTAINS(run_cluster_command({"inspect"}).out, "\n    remote  ");
  CHECK_FACTS(run_cluster_command({"inspect", "nonexistent"}).err, "nonexistent", "checkpointer");
}

CAF_TEST(inspect watches until it is interrupted) {
  process watch_process{{get_program_path("windlass"), "inspect", "--node", cluster_address, "--watch", "--json"}};
  CAF_CHECK(wait_until([&] { return split_lines(watch_process.get_stdout()).size() >= 2; }));
  watch_process.send_signal(SIGINT);
  CAF_CHECK_EQUAL(watch_process.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(get_actor_field(split_lines(watch_process.get_stdout()).at(1), "supervisor", "state"), "indexing");
}

CAF_TEST(inspect reports only the suspended decoder node as hung) {
  member.send_signal(SIGSTOP);
  const auto full_tree = get_actor_tree();
  CAF_CHECK_EQUAL(get_actor_field(full_tree, "remote", "hung"), "true");
  CAF_CHECK_EQUAL(get_actor_field(full_tree, "pool", "hung"), "false");
  CAF_CHECK_EQUAL(get_actor_field(full_tree, "indexer", "hung"), "false");
}

CAF_TEST(inspect reports the actors that wait for a suspended Redis as hung) {
  redis.get_process().send_signal(SIGSTOP);
  produce_blocks(5);
  CAF_CHECK(wait_for_actor_field("checkpointer", "hung", "true"));
  CAF_CHECK_EQUAL(get_actor_field(get_actor_tree(), "reader", "hung"), "false");
  CHECK_FACTS(to_lowercase(run_cluster_command({"inspect", "checkpointer"}).out), "hung");
  redis.get_process().send_signal(SIGCONT);
  CAF_CHECK(wait_for_actor_field("checkpointer", "hung", "false"));
}

CAF_TEST(inspect fails when the indexer is suspended or killed) {
  for (const int signal : {SIGSTOP, SIGKILL}) {
    indexer.send_signal(signal);
    const auto result = run_cluster_command({"inspect"});
    CAF_CHECK_EQUAL(result.status, 1);
    CHECK_CONTAINS(result.err, cluster_address);
  }
}

CAF_TEST(inspect counts restarts and keeps the last error) {
  redis.call({"CLIENT", "KILL", "TYPE", "normal"});
  produce_blocks(5);
  CAF_CHECK(wait_for_actor_field("checkpointer", "lastError", "redis-unreachable"));
  CAF_CHECK_GREATER(std::stoul(get_actor_field(get_actor_tree(), "checkpointer", "restarts")), 0U);
}

CAF_TEST(every actor is registered and responds to info and status requests) {
  external_client client{cluster_port};
  const auto on_request_error = [](const caf::error& error) { CAF_ERROR(to_string(error)); };
  for (const auto* const key :
       {"supervisor", "reader", "pool", "host", "decoder1", "decoder2", "publisher", "checkpoint"}) {
    const auto actor = client.find_actor(key);
    CAF_REQUIRE(actor);
    client.self->request(actor, test_timeout, caf::sys_atom_v, caf::get_atom_v, "info")
        .receive([&](caf::ok_atom, const std::string&, const caf::strong_actor_ptr&,
                     const std::string& actor_name) { CHECK_CONTAINS(actor_name, key); },
                 on_request_error);
    client.self->request(actor, test_timeout, msg::status_request{10'000})
        .receive([](const msg::status_tree& response) { CAF_CHECK_NOT_EQUAL(response.actors.at(0).state, ""); },
                 on_request_error);
  }
}

CAF_TEST(a killed actor is restarted and the stream stays consistent) {
  member.send_signal(SIGKILL);
  external_client client{cluster_port};
  for (const auto* const key : {"decoder1", "reader", "pool", "host", "publisher", "checkpoint"}) {
    const auto killed_actor = client.find_actor(key);
    produce_blocks(10);
    client.self->send_exit(killed_actor, caf::exit_reason::kill);
    CAF_REQUIRE(wait_until([&] {
      const auto restarted_actor = client.find_actor(key);
      return restarted_actor && restarted_actor != killed_actor;
    }));
    produce_blocks(10);
    CAF_REQUIRE(wait_for_block());
  }
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK_EQUAL(get_actor_field(get_actor_tree(), "publisher", "restarts"), "1");
  CAF_CHECK_EQUAL(get_actor_field(get_actor_tree(), "checkpointer", "restarts"), "1");
  indexer.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 0);
}

CAF_TEST(the process exits with an error when the supervisor is killed) {
  external_client client{cluster_port};
  client.self->send_exit(client.find_actor("supervisor"), caf::exit_reason::kill);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 1);
  CAF_CHECK_EQUAL(count_log_events(indexer.get_stdout(), "fatal_error", "internal"), 1U);
  CHECK_FACTS(indexer.get_stderr(), "supervisor");
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST_FIXTURE_SCOPE(without_processes, cluster_fixture)

CAF_TEST(the configuration of CAF can be changed and printed) {
  const std::vector<std::string> options{"--caf", "scheduler.max-threads=7", "--caf", "dump-config"};
  auto start_arguments = options;
  start_arguments.insert(start_arguments.begin(), "start");
  for (const auto& dump_result : {run_command(start_arguments), run_process(make_decoder_command("member", options))}) {
    CAF_CHECK_EQUAL(dump_result.status, 0);
    CHECK_CONTAINS(dump_result.out, "max-threads = 7");
    CHECK_CONTAINS(dump_result.out, "sharing");
  }
  CAF_CHECK_EQUAL(get_indexed_block(), 0U);
  CHECK_CONTAINS(run_command({"start", "--caf", "long-help"}).out, "scheduler.enable-profiling");
  for (const auto& invalid_option_result : {run_command({"start", "--caf", "nonsense=1"}),
                                            run_process(make_decoder_command("member", {"--caf", "nonsense=1"}))}) {
    CAF_CHECK_EQUAL(invalid_option_result.status, 1);
    CHECK_CONTAINS(invalid_option_result.err, "nonsense");
  }
}

CAF_TEST(the scheduler can be profiled) {
  const auto profile_path = files.get_path("profile.txt");
  const auto result = run_command(
      {"start", "--caf", "scheduler.enable-profiling", "--caf", "scheduler.profiling-output-file=" + profile_path},
      {{"stop.after", "30"}});
  CAF_CHECK_EQUAL(result.status, 0);
  CHECK_CONTAINS(read_file(profile_path), "worker");
}

CAF_TEST_FIXTURE_SCOPE_END()
