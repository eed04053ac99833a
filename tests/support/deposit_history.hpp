// Chains with token transfers and forks, and the deposits in each block, which are known without decoding it.
#pragma once

#include <map>

#include "runtime/replay/replay_server.hpp"

namespace windlass::test {

/// A deposit is a transfer of eosio.token to bob or carol, in the format `bob 0.1003 SYS`.
using deposit_list = std::vector<std::string>;

struct deposit_history {
  /// Has the first block applied. The others are pending, in the order in which the node switches to them.
  replay::replay_content content;
  std::map<digest, deposit_list> deposits_by_block_id;
};

/// Returns the `forks` capture, whose canonical branch has 7 deposits.
deposit_history load_recorded_deposits();

/// Returns a chain with deposits, transfers that only resemble deposits, unrelated traffic, forks that include an
/// orphaned deposit again, and returns to an orphaned branch.
deposit_history generate_deposits(std::uint64_t seed, std::uint32_t block_count);

}  // namespace windlass::test
