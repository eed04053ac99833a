#include "tests/e2e/client/cursor_fixture.hpp"

namespace windlass::test {

string_list summarize_lines(std::string_view lines) {
  auto events = split_lines(lines.substr(0, lines.rfind('\n') + 1));
  for (auto& event : events) event = summarize_event(event).text;
  return events;
}

cursor_fixture::cursor_fixture(const std::string& stream_format, chain::options options) : indexer_fixture{options} {
  settings["stream.format"] = stream_format;
  settings["chain.id"] = '"' + keys.chain_id_hex + '"';
}

void cursor_fixture::produce_forking_blocks(int round_count) {
  for (int round = 0; round < round_count; ++round) {
    produce_blocks(5);
    if (!wait_for_block()) throw operation_error{error_kind::internal, "the indexer did not reach the head"};
    fork_chain(1 + static_cast<std::uint32_t>(round) % 4);
    if (!wait_for_block()) throw operation_error{error_kind::internal, "the indexer did not follow the fork"};
  }
}

void cursor_fixture::restart_redis() {
  redis.kill();
  redis.start();
}

process cursor_fixture::start_command(string_list arguments) {
  arguments.insert(arguments.begin() + 1, {"--config", write_config()});
  arguments.insert(arguments.begin(), get_program_path("windlass"));
  return process{arguments};
}

}  // namespace windlass::test
