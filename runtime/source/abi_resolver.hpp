// Resolves the ABIs that a decoder is missing, from Redis, the chain API and parser2's keys.
#pragma once

#include "runtime/abi/abi_cache.hpp"
#include "runtime/pipeline/commit_queue.hpp"
#include "runtime/redis/keys.hpp"
#include "runtime/source/abi_fetcher.hpp"

namespace windlass::sources {

struct abi_sources {
  model::redis_options redis;
  redis::key_set keys;
  std::optional<chain_api> api;
  bool uses_parser2_abis = false;
  std::uint32_t first_block = 0;  ///< The index has recorded every ABI change since this block.
  std::uint32_t last_block = UINT32_MAX;
  model::backoff_options retry;
  /// The hash of the last ABI whose bytes were missing from Redis. It is shared across epochs.
  std::shared_ptr<digest> missing_hash = std::make_shared<digest>();
  cancellation_ptr cancellation;
};

/// Converts the replies of the chain API to catalog entries.
model::resolved_abis to_resolved_abis(fetch_result result, abi::abi_cache& abi_cache);

class abi_resolver {
 public:
  abi_resolver(abi_sources sources, abi::abi_cache& abi_cache);

  /// Blocks the calling thread. Every account in `missing` gets an entry, which can mark its ABI as unknown.
  /// `block_num` is the last block of the batch that needs the ABIs.
  model::resolved_abis resolve_abis(const model::missing_abis& missing, std::uint32_t block_num);

 private:
  std::vector<model::abi_blob_ptr> load_blobs(std::span<const digest> hashes);
  redis::connection& get_connection();

  abi_sources sources_;
  abi::abi_cache& abi_cache_;
  std::optional<abi_fetcher> fetcher_;
  std::optional<redis::connection> redis_;
};

}  // namespace windlass::sources
