// Finds the timestamp of a block that the node sent without its signed block.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace windlass::ship {

/// Billing `onblock` stores the block's slot in the `resource_usage` row of eosio. Without that action the row can
/// contain an earlier slot, so the result is nullopt.
std::optional<std::uint32_t> find_block_slot(std::string_view traces, std::string_view deltas);

}  // namespace windlass::ship
