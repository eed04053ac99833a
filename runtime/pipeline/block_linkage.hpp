// Classifies a block relative to the published blocks. A fork is a different id at a stored block number.
#pragma once

#include <optional>

#include "runtime/model/branch.hpp"

namespace windlass::pipeline {

enum class linkage : std::uint8_t {
  known,     ///< The block is already published, or precedes the first block.
  extends,   ///< The block is the next one of the branch.
  replaces,  ///< The block replaces the published blocks from its number on.
};

/// Throws `unlinked_block` for a gap or a fork that the node did not announce, and `finality_violated` for a fork of
/// an irreversible block.
linkage classify_block(const model::branch& published_branch, const model::block_position& block,
                       const std::optional<digest>& previous_id);

/// Makes `block` the newest block of `published_branch`.
void append_block(model::branch& published_branch, const model::block_position& block, std::uint32_t node_irreversible);

}  // namespace windlass::pipeline
