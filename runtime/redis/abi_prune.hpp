// Removes old ABI versions from the live index and from the scanned history.
#pragma once

#include "runtime/base/name.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

struct prune_request {
  std::optional<name> contract;  ///< Unset to prune every contract.
  std::uint32_t older_than = 0;
  bool is_dry_run = false;
};

struct prune_count {
  std::size_t removed_count = 0;
  std::size_t remaining_count = 0;

  /// Counts `total_count` versions, of which `old_count` are at or before the cutoff block. Returns the number to
  /// remove: all old versions except the newest.
  std::size_t add_versions(std::size_t old_count, std::size_t total_count);
};

/// Keeps the version that is active at `request.older_than`, and any version that a fork could restore. Safe to call
/// while an indexer is running. Adds to `counts`.
void prune_abis(connection& redis, const key_set& keys, const prune_request& request,
                std::map<name, prune_count>& counts);

}  // namespace windlass::redis
