// Removes old versions from parser2's ABI keys, which are not specific to a chain.
#pragma once

#include "runtime/redis/abi_prune.hpp"

namespace windlass::parser2 {

/// Keeps the version that is active at `request.older_than`. Adds to `counts`.
void prune_abis(redis::connection& redis, const std::string& key_prefix, const redis::prune_request& request,
                std::map<name, redis::prune_count>& counts);

}  // namespace windlass::parser2
