#include "runtime/pipeline/block_linkage.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::pipeline {

linkage classify_block(const model::branch& published_branch, const model::block_position& block,
                       const std::optional<digest>& previous_id) {
  if (published_branch.is_published(block)) return linkage::known;
  const auto next_block_num = published_branch.get_next_block_num();
  if (block.num > next_block_num)
    throw operation_error{error_kind::unlinked_block, "the node sent block {}, expected block {}", block.num,
                          next_block_num};
  const auto* const stored_id = published_branch.find_block_id(block.num);
  const bool is_replacement = stored_id != nullptr && *stored_id != block.id;
  if (is_replacement && block.num <= published_branch.irreversible)
    throw operation_error{
        error_kind::finality_violated,
        "the node has block {} as {}, but it was published as {} and was irreversible. The node is on another "
        "chain or was rolled back: use a node of the indexed chain, or run 'windlass reset'",
        block.num, to_hex(block.id), to_hex(*stored_id)};

  // No block is published below the first block, so that block may have any parent.
  const auto* const parent_id = published_branch.find_block_id(block.num - 1);
  if (block.num != published_branch.first_block && (parent_id == nullptr || previous_id != *parent_id))
    throw operation_error{error_kind::unlinked_block,
                          "the previous id of block {} does not match a known id of block {}", block.num,
                          block.num - 1};
  return is_replacement ? linkage::replaces : linkage::extends;
}

void append_block(model::branch& published_branch, const model::block_position& block,
                  std::uint32_t node_irreversible) {
  while (!published_branch.blocks.empty() && published_branch.blocks.back().num >= block.num)
    published_branch.blocks.pop_back();
  published_branch.blocks.push_back(block);
  published_branch.partial_block.reset();
  published_branch.irreversible = std::max(published_branch.irreversible, std::min(node_irreversible, block.num));
  while (published_branch.blocks.front().num < published_branch.irreversible ||
         published_branch.blocks.size() > limits::reversible_blocks)
    published_branch.blocks.pop_front();
}

}  // namespace windlass::pipeline
