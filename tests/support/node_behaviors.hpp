// Behaviors that make a simulated node modify its messages.
#pragma once

#include "runtime/replay/replay_server.hpp"

namespace windlass::test {

/// Calls `edit_result` on each blocks result, and drops the result if the call returns false.
struct result_editor : replay::node_behavior {
  explicit result_editor(std::function<bool(replay::outgoing_result&)> callback) : edit_result{std::move(callback)} {}
  void send_result(net::websocket& client, const replay::outgoing_result& result) override {
    if (auto edited = result; edit_result(edited)) client.write(edited.pack_result());
  }
  std::function<bool(replay::outgoing_result&)> edit_result;
};

struct status_editor : replay::node_behavior {
  explicit status_editor(std::function<void(model::node_status&)> callback) : edit_status{std::move(callback)} {}
  void send_status(net::websocket& client, const model::node_status& status) override {
    auto edited = status;
    edit_status(edited);
    client.write(ship::pack_message(edited));
  }
  std::function<void(model::node_status&)> edit_status;
};

inline bool is_block(const replay::outgoing_result& result, std::uint32_t block_num) {
  return result.header.block && result.header.block->num == block_num;
}

}  // namespace windlass::test
