// Models a node's side of the State History protocol, without sockets. `replay` uses it to serve a capture, and tests
// use it to build chains.
#pragma once

#include <memory>

#include "runtime/base/name.hpp"
#include "runtime/model/node_status.hpp"
#include "runtime/ship/message_reader.hpp"
#include "runtime/ship/wire.hpp"

namespace windlass::replay {

struct stored_block {
  model::block_position position;
  std::optional<model::block_position> previous;
  std::uint32_t irreversible = 0;                   ///< The last irreversible block after this block.
  std::array<std::optional<std::string>, 3> parts;  ///< Block, traces and deltas.
};
using block_ptr = std::shared_ptr<const stored_block>;

/// Returns null for a result that has no block.
block_ptr read_stored_block(ship::message_reader& result);

struct outgoing_result {
  model::result_header header;
  block_ptr block;
  std::array<bool, 3> requested_parts{};

  std::string pack_result() const;
};

class chain_model {
 public:
  /// First rolls back any blocks whose number is at least that of `block`.
  void apply_block(block_ptr block);
  /// Makes the head block irreversible.
  void finalize_head() { irreversible_ = get_head().position.num; }
  /// Drops the history below `block_num`.
  void prune_blocks(std::uint32_t block_num);

  const stored_block& get_head() const { return *blocks_.back(); }
  block_ptr find_block(std::uint32_t block_num) const;
  model::node_status get_status() const;
  /// Returns the ABI that `get_raw_abi` would return, or `std::nullopt` if `account` never had a row.
  std::optional<std::string> find_abi(name account) const;

  std::optional<digest> chain_id;

 private:
  friend class client_cursor;

  std::vector<block_ptr> blocks_;
  std::uint32_t irreversible_ = 0;
  std::vector<std::uint32_t> fork_block_nums_;  // The first replaced block of each fork.
};

/// One client's position in a chain, and its credit.
class client_cursor {
 public:
  void on_blocks_request(const ship::blocks_request& request, const chain_model& chain);
  void add_credit(std::uint32_t result_count) { request_.credit += result_count; }

  /// Whether the client has credit and has requested a block that is not available yet.
  bool is_waiting_for_block(const chain_model& chain);
  std::optional<outgoing_result> take_next_result(const chain_model& chain);
  /// Skips the forks so far, as Leap 3.2.1 did: the client detects them only from a block that does not link.
  void skip_forks(const chain_model& chain) { handled_fork_count_ = chain.fork_block_nums_.size(); }

 private:
  /// Also moves the cursor back to the first replaced block of each new fork.
  bool can_receive_result(const chain_model& chain);

  ship::blocks_request request_;
  std::size_t handled_fork_count_ = 0;
};

}  // namespace windlass::replay
