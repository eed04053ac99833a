// Serves a chain as a node would: State History, and get_info and get_raw_abi on the same port.
#pragma once

#include <deque>

#include "runtime/net/http.hpp"
#include "runtime/net/server.hpp"
#include "runtime/net/websocket.hpp"
#include "runtime/replay/chain_model.hpp"

namespace windlass::replay {

/// Determines what the node sends. Tests override it to simulate a faulty node.
struct node_behavior {
  virtual ~node_behavior() = default;
  virtual void send_status(net::websocket& client, const model::node_status& status) {
    client.write(ship::pack_message(status));
  }
  virtual void send_result(net::websocket& client, const outgoing_result& result) {
    client.write(result.pack_result());
  }
  virtual void on_request(ship::blocks_request& /*request*/) {}
  virtual void on_before_result(client_cursor& /*cursor*/, const chain_model& /*chain*/) {}
  virtual net::http_response handle_http_request(const net::http_request& request, const chain_model& chain);
};

struct replay_content {
  std::string handshake;
  chain_model chain;                     ///< Must contain at least one block.
  std::deque<block_ptr> pending_blocks;  ///< Applied by `apply_next_block`, or when a client waits for a block.
  bool advances_on_demand = true;
  std::uint32_t highest_block_num = 0;  ///< Of the blocks that `apply_next_block` has applied.
  std::shared_ptr<node_behavior> behavior = std::make_shared<node_behavior>();

  /// Loads the blocks of a capture. If `with_history` is set, the blocks before its first fork are applied immediately.
  static replay_content load_capture(const std::string& path, bool with_history);
  /// Applies the first of `pending_blocks`. After the last one, every block is irreversible.
  void apply_next_block();
};

class replay_server {
 public:
  replay_server(const model::host_port& address, replay_content content);

  std::uint16_t get_port() const { return server_.get_port(); }
  /// Calls `edit` with exclusive access to the content, then wakes the client threads.
  void update_content(const std::function<void(replay_content&)>& edit);
  void disconnect_all() { server_.disconnect_all(); }

 private:
  void serve_client(net::stream& client);
  /// Returns the status to send if `message` is a status request.
  std::optional<model::node_status> handle_request(std::string_view message, client_cursor& cursor,
                                                   node_behavior& behavior);
  std::optional<outgoing_result> take_next_result(client_cursor& cursor, node_behavior& behavior);

  std::mutex mutex_;
  replay_content content_;
  net::server server_;
};

}  // namespace windlass::replay
