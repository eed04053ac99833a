// A fixture that runs the windlass executable against a simulated node and a real Redis server.
#pragma once

#include "runtime/base/limits.hpp"
#include "runtime/redis/keys.hpp"
#include "runtime/replay/replay_server.hpp"
#include "tests/support/chain.hpp"
#include "tests/support/redis_server.hpp"

namespace windlass::test {

/// Serves a branch through State History and the chain API on a loopback port.
class simulated_node {
 public:
  explicit simulated_node(const chain& branch, std::uint16_t port = 0);

  std::string get_url() const { return fmt::format("ws://127.0.0.1:{}", server.get_port()); }
  std::string get_api_url() const { return fmt::format("http://127.0.0.1:{}", server.get_port()); }
  /// Switches to `branch`, or appends its new blocks.
  void serve_branch(const chain& branch);
  /// Applies to new connections only.
  void set_behavior(std::shared_ptr<replay::node_behavior> behavior);

  replay::replay_server server;
};

/// Maps dotted setting keys to YAML values. An empty value omits the key.
using setting_map = std::map<std::string, std::string>;
/// A key in `extra_settings` takes precedence over the same key in `settings`.
std::string format_settings_yaml(const setting_map& settings, setting_map extra_settings);

class indexer_fixture {
 public:
  explicit indexer_fixture(chain::options options = {}, std::vector<std::string> redis_options = {});

  /// Both functions update the chain and the node. A fork replaces `depth` blocks with `depth` + 1 new blocks.
  void produce_blocks(std::uint32_t block_count);
  void fork_chain(std::uint32_t depth);

  /// Writes a config file, and returns its path.
  std::string write_config(const setting_map& extra_settings = {});
  process start_indexer(const setting_map& extra_settings = {});
  /// Runs `windlass start` until it has committed the head block or has exited for another reason.
  run_result run_indexer(setting_map extra_settings = {});
  /// Runs windlass with `arguments` and `--config`.
  run_result run_command(std::vector<std::string> arguments, const setting_map& extra_settings = {});

  std::uint32_t get_indexed_block();
  /// Waits until the checkpoint has the id of the chain's block `block_num`. The default 0 means the head block.
  bool wait_for_block(std::uint32_t block_num = 0);
  std::size_t get_stream_length() { return static_cast<std::size_t>(redis.call({"XLEN", keys.stream}).number); }
  /// Returns the events in the stream as JSON, for either stream format.
  std::vector<std::string> read_events();
  consumer_model consume_stream();
  /// Reads and acknowledges the entries not yet delivered to `group`, and returns their number.
  std::size_t consume_new_entries(const std::string& group, consumer_model& consumer);
  /// Returns an empty string if a consumer of the stream retains exactly the events of the blocks `from` to `to`.
  std::string describe_mismatch(std::uint32_t from = 0, std::uint32_t to = UINT32_MAX);

  temporary_directory files;
  redis_server redis;
  chain blockchain;
  simulated_node node{blockchain};
  redis::key_set keys{"", blockchain.id};
  setting_map settings;  ///< Written to every config file.

 private:
  unsigned config_file_count_ = 0;
};

}  // namespace windlass::test
