#include "runtime/model/branch.hpp"

#include <algorithm>

namespace windlass::model {

const digest* branch::find_block_id(std::uint32_t block_num) const {
  if (partial_block && partial_block->num == block_num) return &partial_block->id;
  const auto found = std::ranges::lower_bound(blocks, block_num, {}, &block_position::num);
  return found != blocks.end() && found->num == block_num ? &found->id : nullptr;
}

bool branch::is_published(const block_position& block) const {
  if (block.num >= get_next_block_num()) return false;
  const auto* const stored_id = find_block_id(block.num);
  return stored_id == nullptr || *stored_id == block.id;
}

std::vector<block_position> branch::get_comparable_blocks(const node_status& node) const {
  return {std::ranges::lower_bound(blocks, node.get_first_block(), {}, &block_position::num), blocks.end()};
}

}  // namespace windlass::model
