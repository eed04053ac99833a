// The JSON of a fork event. The indexer publishes it, and a consumer creates it for a cursor that was orphaned.
#pragma once

#include <optional>
#include <string>

#include "runtime/base/digest.hpp"

namespace windlass::model {

/// `cause` is empty for a fork of the chain. An unknown `new_head_block_id` is written as null.
std::string format_fork_event(const digest& chain_id, std::uint32_t forked_from_block,
                              const std::optional<digest>& new_head_block_id, std::string_view cause);

}  // namespace windlass::model
