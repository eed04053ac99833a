// Runs the programs in docs/examples on streams that the real indexer wrote. Requires `npm ci` in that directory.
#define CAF_SUITE client_examples
#include <nlohmann/json.hpp>

#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::string_view forks_capture = "tests/fixtures/forks.ship.gz";
constexpr std::uint32_t forks_last_block = 229;
constexpr std::string_view features_capture = "tests/fixtures/features.ship.gz";
constexpr std::uint32_t features_last_block = 123;
/// The balances that the node's API reported at the end of the capture.
constexpr std::string_view final_balances = "alice SYS 899996936\nbob SYS 100001011\ncarol SYS 2053\n";

struct indexed_forks_fixture : client_fixture {
  explicit indexed_forks_fixture(const std::string& format = "json") {
    run_indexer(forks_capture, forks_last_block, "stream: {format: " + format + "}");
    CAF_REQUIRE_GREATER(redis.call({"ZCARD", keys.forks}).number, 0);
  }
};

string_list make_node_command(const client_fixture& fixture, const std::string& script) {
  return {"node", get_source_path("docs/examples/" + script), fixture.redis.get_url(), fixture.keys.chain_id_hex,
          "shared"};
}

std::string run_and_get_output(const string_list& command) {
  const auto result = run_process(command);
  if (result.status != 0) CAF_FAIL(command[0] << " failed: " << result.out << result.err);
  return result.out;
}

std::string build_against_installed_package(const temporary_directory& files) {
  const std::string sanitizers = WINDLASS_SANITIZE;
  run_and_get_output({WINDLASS_CMAKE, "--install", get_program_path(""), "--component", "client", "--prefix",
                      files.get_path("prefix")});
  run_and_get_output({WINDLASS_CMAKE, "-S", get_source_path("docs/examples/balances"), "-B", files.get_path("build"),
                      "-DCMAKE_PREFIX_PATH=" + files.get_path("prefix"),
                      std::string{"-DCMAKE_CXX_COMPILER="} + WINDLASS_CXX, "-G" + std::string{WINDLASS_GENERATOR},
                      "-DCMAKE_CXX_FLAGS=" + (sanitizers.empty() ? "" : "-fsanitize=" + sanitizers)});
  run_and_get_output({WINDLASS_CMAKE, "--build", files.get_path("build")});
  return files.get_path("build/balances");
}

/// Returns the JSON lines with their object keys sorted.
string_list normalize_events(std::string_view lines) {
  auto events = split_lines(lines);
  for (auto& event : events) event = nlohmann::json::parse(event).dump();
  return events;
}

}  // namespace

CAF_TEST(the library example computes correct balances across forks and redeliveries in both formats) {
  const temporary_directory files;
  const auto balances_path = build_against_installed_package(files);
  for (const std::string format : {"json", "msgpack"}) {
    const indexed_forks_fixture fixture{format};
    const string_list command{balances_path, fixture.redis.get_url(), fixture.files.get_path("ledger")};
    CAF_CHECK_EQUAL(run_and_get_output(command), final_balances);
    run_and_get_output(fixture.make_command_line({"reset-subscription", "--sub-id", "balances", "--to-block", "100"}));
    CAF_CHECK_EQUAL(run_and_get_output(command), final_balances);
  }

  // An instance that starts as a standby must load the ledger file that the active instance writes in the meantime.
  indexed_forks_fixture fixture;
  const string_list command{balances_path, fixture.redis.get_url(), fixture.files.get_path("ledger")};
  fixture.redis.call({"SET", fixture.keys.get_lock_key("balances"), "another"});
  process standby{command};
  CAF_REQUIRE(standby.wait_for_output("another"));
  standby.send_signal(SIGSTOP);
  fixture.redis.call({"DEL", fixture.keys.get_lock_key("balances")});
  CAF_CHECK_EQUAL(run_and_get_output(command), final_balances);
  standby.send_signal(SIGCONT);
  CAF_CHECK_EQUAL(standby.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(standby.get_stdout(), final_balances);
}

CAF_TEST(the shared library exports only its interface) {
  const auto symbols = split_lines(
      run_and_get_output({"nm", "-DC", "--defined-only", get_program_path("runtime/client/libwindlass-client.so")}));
  CAF_CHECK(!symbols.empty());
  for (const auto& symbol : symbols) CHECK_CONTAINS(symbol, " windlass::client::");
}

CAF_TEST(the Node example computes correct balances across forks when two instances run) {
  const indexed_forks_fixture fixture;
  process second_instance{make_node_command(fixture, "balances.mjs")};
  CAF_CHECK_EQUAL(run_and_get_output(make_node_command(fixture, "balances.mjs")), final_balances);
  CAF_CHECK_EQUAL(second_instance.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(second_instance.get_stdout(), final_balances);
}

CAF_TEST(a block is found on the canonical branch in both formats) {
  for (const std::string format : {"json", "msgpack"}) {
    const indexed_forks_fixture fixture{format};
    // Block 108 was published twice and block 165 three times. No fork follows the last copy of block 165.
    const auto events =
        split_lines(run_and_get_output(fixture.make_command_line({"tail", "--no-follow", "--from", "165"})));
    CAF_CHECK_EQUAL(get_value_at_pointer(events.at(0), "/block_num"), "165");
    CAF_CHECK(
        std::ranges::none_of(events, [](const auto& event) { return get_value_at_pointer(event, "/kind") == "fork"; }));
    CAF_CHECK_EQUAL(fixture.drain_subscription("a", {"--from", "108"}).at(0).find(":a:108:0000006c1808107d:"),
                    forks_chain_id.size());
  }
}

CAF_TEST(the Node reader and tail rebuild the JSON events from msgpack) {
  for (const auto& [capture_path, last_block] :
       {std::pair{forks_capture, forks_last_block}, {features_capture, features_last_block}}) {
    client_fixture json_fixture;
    client_fixture msgpack_fixture;
    json_fixture.run_indexer(capture_path, last_block, "publish: {blockEvents: true}");
    msgpack_fixture.run_indexer(capture_path, last_block, "publish: {blockEvents: true}\nstream: {format: msgpack}");
    const auto json = run_and_get_output(json_fixture.make_command_line({"tail", "--no-follow"}));
    CAF_CHECK_EQUAL(std::ssize(split_lines(json)), json_fixture.get_stream_length(json_fixture.keys.stream));
    CAF_CHECK(run_and_get_output(msgpack_fixture.make_command_line({"tail", "--no-follow"})) == json);
    const auto expected = normalize_events(json);
    const auto rebuilt_events =
        normalize_events(run_and_get_output(make_node_command(msgpack_fixture, "read_msgpack.mjs")));
    CAF_REQUIRE_EQUAL(rebuilt_events.size(), expected.size());
    const auto [expected_event, rebuilt_event] = std::ranges::mismatch(expected, rebuilt_events);
    if (expected_event != expected.end()) CAF_CHECK_EQUAL(*expected_event, *rebuilt_event);
  }
}

CAF_TEST(a subscription reads the stream of a backfill) {
  client_fixture fixture{"", "history"};
  fixture.run_indexer(forks_capture, forks_last_block, "", {"backfill", "--from", "1", "--to", "10"});
  auto recorded_events =
      split_lines(run_and_get_output({get_program_path("windlass"), "decode", get_source_path(forks_capture)}));
  recorded_events.erase(std::ranges::find(recorded_events, "11",
                                          [](const auto& event) { return get_value_at_pointer(event, "/block_num"); }),
                        recorded_events.end());
  CAF_CHECK(split_lines(fixture.run_command({"subscribe", "--sub-id", "a", "--from", "0", "--no-follow"}).out) ==
            recorded_events);
}

CAF_TEST(a parser2 client and a windlass client fail over to each other) {
  indexed_forks_fixture fixture;
  const auto recorded_events =
      parse_event_ids(run_and_get_output({get_program_path("windlass"), "decode", get_source_path(forks_capture)}));
  process first_parser2_client{make_node_command(fixture, "parser2_client.mjs")};
  CAF_REQUIRE(first_parser2_client.wait_for_output(recorded_events.back()));

  process windlass_client{fixture.make_command_line({"subscribe", "--sub-id", "shared"})};
  CAF_REQUIRE(windlass_client.wait_for_log_event("consumer_standby", {},
                                                 {fmt::format(":{}:", first_parser2_client.get_pid())}));
  first_parser2_client.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(first_parser2_client.wait_for_exit(), 0);
  fixture.add_actions({"second"});
  CAF_REQUIRE(windlass_client.wait_for_output("second"));

  process second_parser2_client{make_node_command(fixture, "parser2_client.mjs")};
  CAF_REQUIRE(wait_until([&] {
    return get_value_at_pointer(fixture.redis.call({"HGET", fixture.keys.get_subscriptions_key(), "shared"}).text,
                                "/client") != "windlass";
  }));
  fixture.add_actions({"third"});
  CAF_REQUIRE(windlass_client.wait_for_output("third"));
  windlass_client.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(windlass_client.wait_for_exit(), 0);
  fixture.add_actions({"fourth"});
  CAF_REQUIRE(second_parser2_client.wait_for_output("fourth"));

  CAF_CHECK(parse_event_ids(first_parser2_client.get_stdout()) == recorded_events);
  CAF_CHECK_EQUAL(parse_event_ids(windlass_client.get_stdout()), (string_list{"second", "third"}));
  CAF_CHECK_EQUAL(parse_event_ids(second_parser2_client.get_stdout()), string_list{"fourth"});
}
