#include "tests/support/indexer_fixture.hpp"

#include "runtime/base/text.hpp"
#include "runtime/redis/entries.hpp"

namespace windlass::test {
namespace {

replay::replay_content make_replay_content(const chain& branch) {
  replay::replay_content content{get_handshake()};
  branch.copy_to_model(content.chain);
  return content;
}

}  // namespace

std::string format_settings_yaml(const setting_map& settings, setting_map extra_settings) {
  extra_settings.insert_range(settings);
  std::string yaml;
  for (const auto& [key, value] : extra_settings)
    if (!value.empty()) yaml += fmt::format("{}: {}\n", key, value);
  return yaml;
}

simulated_node::simulated_node(const chain& branch, std::uint16_t port)
    : server{{"127.0.0.1", port}, make_replay_content(branch)} {}

void simulated_node::serve_branch(const chain& branch) {
  server.update_content([&](replay::replay_content& content) { branch.copy_to_model(content.chain); });
}

void simulated_node::set_behavior(std::shared_ptr<replay::node_behavior> behavior) {
  server.update_content([&](replay::replay_content& content) { content.behavior = std::move(behavior); });
}

indexer_fixture::indexer_fixture(chain::options options, std::vector<std::string> redis_options)
    : redis{std::move(redis_options)},
      blockchain{options},
      settings{{"ship.url", node.get_url()},
               {"redis.url", redis.get_url()},
               {"start.from", "first"},
               {"lease.ttlMs", "1000"},
               {"reconnect.backoffSeconds", "[0.02, 0.1]"},
               {"reconnect.maxAttempts", "300"}} {}

void indexer_fixture::produce_blocks(std::uint32_t block_count) {
  blockchain.produce_blocks(block_count);
  node.serve_branch(blockchain);
}

void indexer_fixture::fork_chain(std::uint32_t depth) {
  blockchain.roll_back(depth);
  produce_blocks(depth + 1);
}

std::string indexer_fixture::write_config(const setting_map& extra_settings) {
  return files.write_file(fmt::format("config{}.yaml", ++config_file_count_),
                          format_settings_yaml(settings, extra_settings));
}

process indexer_fixture::start_indexer(const setting_map& extra_settings) {
  return process{{get_program_path("windlass"), "start", "--config", write_config(extra_settings)}};
}

run_result indexer_fixture::run_indexer(setting_map extra_settings) {
  extra_settings.emplace("stop.after", std::to_string(blockchain.get_head().position.num));
  return run_command({"start"}, extra_settings);
}

run_result indexer_fixture::run_command(std::vector<std::string> arguments, const setting_map& extra_settings) {
  arguments.insert(arguments.end(), {"--config", write_config(extra_settings)});
  return run_windlass(std::move(arguments));
}

std::uint32_t indexer_fixture::get_indexed_block() {
  return parse_number<std::uint32_t>(redis.call({"HGET", keys.sync, "block_num"}).text).value_or(0);
}

bool indexer_fixture::wait_for_block(std::uint32_t block_num) {
  const auto id = to_hex((block_num == 0 ? blockchain.get_head() : *blockchain.get_block(block_num)).position.id);
  return wait_until([&] { return redis.call({"HGET", keys.sync, "block_id"}).text == id; });
}

std::vector<std::string> indexer_fixture::read_events() {
  model::encoded_events encoded;
  for (const auto& entry : redis.call({"XRANGE", keys.stream, "-", "+"}).items) redis::append_events(entry, encoded);
  std::vector<std::string> json_events;
  encoded.for_each_payload([&](std::string_view event) { json_events.emplace_back(event); });
  return json_events;
}

consumer_model indexer_fixture::consume_stream() {
  consumer_model consumer;
  for (const auto& event : read_events()) consumer.apply_event(summarize_event(event));
  return consumer;
}

std::size_t indexer_fixture::consume_new_entries(const std::string& group, consumer_model& consumer) {
  const auto reply = redis.call({"XREADGROUP", "GROUP", group, "primary", "STREAMS", keys.stream, ">"});
  if (reply.is_nil()) return 0;
  model::encoded_events encoded;
  std::vector<std::string> xack_command{"XACK", keys.stream, group};
  for (const auto& entry : reply[0][1].items) {
    redis::append_events(entry, encoded);
    xack_command.push_back(entry[0].text);
  }
  encoded.for_each_payload([&](std::string_view event) { consumer.apply_event(summarize_event(event)); });
  redis.get_connection().call(xack_command);
  return reply[0][1].items.size();
}

std::string indexer_fixture::describe_mismatch(std::uint32_t from, std::uint32_t to) {
  return consume_stream().describe_mismatch(blockchain.get_expected_events(from, to));
}

}  // namespace windlass::test
