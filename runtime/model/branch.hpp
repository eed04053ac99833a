// The blocks that an index has published and could still roll back.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "runtime/model/node_status.hpp"

namespace windlass::model {

/// The branch of the chain that an index has published.
struct branch {
  std::uint32_t first_block = 0;
  /// The newest irreversible block and all later blocks, in ascending order. Empty before the first block is published.
  std::deque<block_position> blocks;
  /// The block that follows `blocks`, if it is only partially published.
  std::optional<block_position> partial_block;
  /// The highest block of this branch that a node has reported as irreversible.
  std::uint32_t irreversible = 0;

  std::uint32_t get_next_block_num() const { return blocks.empty() ? first_block : blocks.back().num + 1; }
  /// Returns null if no id is stored for `block_num`.
  const digest* find_block_id(std::uint32_t block_num) const;
  /// Whether `block` is completely published. A block below the next block number counts as published if no id is
  /// stored to compare it with.
  bool is_published(const block_position& block) const;
  /// Returns the blocks that `node` can compare with its own. The node would treat a block that precedes its logs as a
  /// fork.
  std::vector<block_position> get_comparable_blocks(const node_status& node) const;
};

}  // namespace windlass::model
