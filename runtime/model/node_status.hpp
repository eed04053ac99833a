// The status that a node reports for its chain and its logs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/base/digest.hpp"

namespace windlass::model {

struct block_position {
  std::uint32_t num = 0;
  digest id{};

  bool operator==(const block_position&) const = default;
};
static_assert(sizeof(block_position) == 36, "positions are read directly from the wire format");

/// The blocks in one of a node's logs. `end` is exclusive. Both values are 0 if the log is disabled.
struct log_range {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

struct node_status {
  block_position head;
  block_position irreversible;
  log_range traces;
  log_range deltas;
  std::optional<digest> chain_id;  ///< EOSIO 2.0 does not send it.

  /// Returns the first block for which the node has complete data. A state snapshot does not need traces.
  std::uint32_t get_first_block() const { return traces.begin <= deltas.begin + 1 ? deltas.begin : traces.begin; }
  std::string describe_ranges() const;
};

/// The fields of a blocks result that precede its three optional parts: block, traces and deltas.
struct result_header {
  block_position head;  ///< The node's head when it sent the result.
  block_position irreversible;
  std::optional<block_position> block;
  std::optional<block_position> previous;
};

struct node_progress {
  std::uint32_t head = 0;
  std::uint32_t irreversible = 0;
};

}  // namespace windlass::model
