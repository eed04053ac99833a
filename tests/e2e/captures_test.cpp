// The `record`, `decode` and `replay` commands, and the protocol versions that they and `start` accept.
#define CAF_SUITE captures
#include <regex>

#include "runtime/ship/protocol.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

std::string edit_handshake(const std::string& pattern, const std::string& replacement) {
  auto edited = std::regex_replace(get_handshake(), std::regex{pattern}, replacement);
  CAF_CHECK(edited != get_handshake());
  return edited;
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_an_indexer, indexer_fixture)

CAF_TEST(decoding and replaying a capture yield the same events as the node) {
  produce_blocks(40);
  const auto capture = files.get_path("chain.ship.gz");
  CHECK_FACTS(run_windlass({"record", capture, "--url", node.get_url()}).out, capture, "41");
  CHECK_COMMAND_FAILED(run_windlass({"record", capture, "--url", node.get_url()}), capture);

  const auto port = std::to_string(find_free_port());
  const process replay_process{{get_program_path("windlass"), "replay", capture, "--port", port}};
  CAF_REQUIRE(wait_until([&] { return has_facts(replay_process.get_stdout(), {"ws://127.0.0.1:" + port, "41"}); }));
  CAF_REQUIRE_EQUAL(run_indexer({{"ship.url", "ws://127.0.0.1:" + port}}).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(split_lines(run_windlass({"decode", capture}).out) == read_events());
}

CAF_TEST(a truncated capture yields its complete blocks and then an error) {
  const auto capture_bytes = read_file(get_source_path("tests/fixtures/forks.ship.gz"));
  const auto complete_output = run_windlass({"decode", get_source_path("tests/fixtures/forks.ship.gz")}).out;
  const auto truncated_result = run_windlass(
      {"decode", files.write_file("truncated.ship.gz", capture_bytes.substr(0, capture_bytes.size() * 9 / 10))});
  CHECK_COMMAND_FAILED(truncated_result, "truncated.ship.gz");
  CAF_CHECK(complete_output.starts_with(truncated_result.out));
  CAF_CHECK_EQUAL(get_json_text(split_lines(truncated_result.out).back(), "/last_in_block"), "true");
  CHECK_COMMAND_FAILED(run_windlass({"decode", files.write_file("text", "not a capture")}), "text");
  CHECK_COMMAND_FAILED(run_windlass({"decode", files.get_path("missing")}), "No such file");
}

CAF_TEST(decode uses the configured number format and defaults to typed) {
  const auto capture = get_source_path("tests/fixtures/features.ship.gz");
  const auto config_path =
      files.write_file("wharfkit.yaml", "ship.url: ws://n\nredis.url: redis://r\nstream.numberFormat: wharfkit\n");
  CHECK_CONTAINS(run_windlass({"decode", capture}).out, R"("net_weight":"-1")");
  CHECK_CONTAINS(run_windlass({"decode", capture, "--config", config_path}).out, R"("net_weight":-1,)");
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST(the capture of a real node decodes in execution order) {
  std::uint64_t previous_sequence = 0;
  const auto events = split_lines(run_windlass({"decode", get_source_path("tests/fixtures/features.ship.gz")}).out);
  for (const auto& event : events) {
    if (get_json_text(event, "/kind") != R"("action")") continue;
    const auto sequence = std::stoull(join_json_fields({event}, "/global_sequence"));
    CAF_REQUIRE_GREATER(sequence, previous_sequence);
    previous_sequence = sequence;
  }
  CAF_CHECK_GREATER(previous_sequence, 100U);
}

CAF_TEST(a handshake may extend the protocol but not change it) {
  const ship::protocol extended_protocol{edit_handshake(R"(("get_status_result_v1"\s*)\])", R"($1, "later_result"])")};
  CAF_CHECK_EQUAL(extended_protocol.get_row_layouts("permission").size(), 1U);
  CHECK_ERROR(ship::protocol{edit_handshake(R"("elapsed",\s*"type":\s*"int64")", R"("elapsed","type":"int32")")},
              unsupported_protocol, "transaction_trace_v0");
  CHECK_ERROR(ship::protocol{"<html>"}, unsupported_protocol, "JSON");
}
