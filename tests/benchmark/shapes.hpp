// Generated workloads. Each shape is a kind of chain traffic that stresses a different part of the indexer.
#pragma once

#include "tests/benchmark/workload.hpp"

namespace windlass::bench {

inline constexpr auto shape_names = std::to_array<std::string_view>(
    {"mixed", "empty-blocks", "small-blocks", "wide-rows", "long-strings", "keys", "many-contracts", "abi-changes"});

/// The result is deterministic.
workload generate_workload(std::string_view shape);

/// Returns a first block in which `abi_count` accounts each have a distinct ABI, and one block of actions.
workload generate_abi_workload(std::size_t abi_count);

}  // namespace windlass::bench
