#include "runtime/source/abi_resolver.hpp"

#include "runtime/compat/parser2/adoption.hpp"
#include "runtime/redis/abi_store.hpp"

namespace windlass::sources {
namespace {

/// A few small actions can need gigabytes of ABIs. The decoder compiles the ABIs that it receives, and then requests
/// the rest.
constexpr std::int64_t max_resolved_bytes = 2 * limits::abi_bytes;

/// Truncates `hashes` after the ABI at which the total size reaches `max_resolved_bytes`.
void limit_total_size(redis::connection& redis, const redis::key_set& keys, std::vector<digest>& hashes) {
  std::size_t kept_count = 0;
  std::int64_t total_bytes = 0;
  for (const auto size : redis::read_blob_sizes(redis, keys, hashes)) {
    if (total_bytes < max_resolved_bytes) ++kept_count;
    total_bytes += size;
  }
  hashes.resize(kept_count);
}

digest add_blob(std::string_view packed, abi::abi_cache& abi_cache, model::fetched_abis& fetched) {
  return packed.empty() ? model::no_abi : fetched.blobs.emplace_back(abi_cache.add_abi(packed))->hash;
}

}  // namespace

model::resolved_abis to_resolved_abis(fetch_result result, abi::abi_cache& abi_cache) {
  model::resolved_abis resolved{.api_heads = std::move(result.heads)};
  for (const auto& [account, packed, is_confirmed] : result.abis) {
    const auto hash = add_blob(packed.value_or(""), abi_cache, resolved.fetched);
    resolved.fetched.accounts.push_back(
        {account, model::known_abi{.hash = hash,
                                   .guessed_through_block = packed ? result.highest_head : 0,
                                   .guessed_hash = hash,
                                   .is_unknown = !packed,
                                   .is_unverified = !is_confirmed}});
  }
  return resolved;
}

abi_resolver::abi_resolver(abi_sources sources, abi::abi_cache& abi_cache)
    : sources_{std::move(sources)}, abi_cache_{abi_cache} {
  if (sources_.api)
    fetcher_.emplace(*sources_.api, abi_fetcher::options{.chain_id = sources_.keys.chain_id,
                                                         .first_block = sources_.first_block,
                                                         .last_block = sources_.last_block,
                                                         .retry = sources_.retry,
                                                         .cancellation = sources_.cancellation});
}

model::resolved_abis abi_resolver::resolve_abis(const model::missing_abis& missing, std::uint32_t block_num) {
  model::resolved_abis resolved;
  // Requests are rare once the ABI cache is warm, and an idle connection may have been closed.
  redis_.reset();
  std::vector<digest> uncached_hashes;
  for (const auto& hash : missing.hashes) {
    if (auto cached_blob = abi_cache_.find(hash))
      resolved.stored.push_back(std::move(cached_blob));
    else
      uncached_hashes.push_back(hash);
  }
  if (uncached_hashes.size() > 1) limit_total_size(get_connection(), sources_.keys, uncached_hashes);
  if (!uncached_hashes.empty()) resolved.stored.append_range(load_blobs(uncached_hashes));
  if (missing.accounts.empty()) return resolved;

  if (fetcher_) {
    auto api_abis = to_resolved_abis(fetcher_->fetch_abis(missing.accounts, block_num), abi_cache_);
    resolved.fetched = std::move(api_abis.fetched);
    resolved.api_heads = std::move(api_abis.api_heads);
    redis_.reset();  // The connection may have timed out during the fetch.
  } else {
    for (const auto account : missing.accounts)
      resolved.fetched.accounts.push_back(
          {account, model::known_abi{.guessed_through_block = UINT32_MAX, .is_unknown = true, .is_unverified = true}});
  }
  if (!sources_.uses_parser2_abis) return resolved;

  // For these blocks, the last ABI that parser2 used is a better guess than the account's current ABI.
  for (auto& [account, known_abi] : resolved.fetched.accounts) {
    if (const auto packed = parser2::read_abi(get_connection(), sources_.keys, account, sources_.first_block)) {
      known_abi->guessed_hash = add_blob(*packed, abi_cache_, resolved.fetched);
      known_abi->is_unknown = false;
    }
  }
  return resolved;
}

std::vector<model::abi_blob_ptr> abi_resolver::load_blobs(std::span<const digest> hashes) {
  std::vector<model::abi_blob_ptr> blobs;
  try {
    blobs = redis::read_blobs(get_connection(), sources_.keys, hashes);
  } catch (const redis::missing_abi_error& error) {
    // A commit may have pruned the ABI since this epoch loaded its catalog. The next epoch then reads its tombstone.
    if (*sources_.missing_hash == error.hash) throw;
    *sources_.missing_hash = error.hash;
    throw operation_error{error_kind::redis_unavailable,
                          "the ABI {} is no longer stored, so the ABI history is loaded again", to_hex(error.hash)};
  }
  for (auto& blob : blobs) blob = abi_cache_.add_abi(blob);
  return blobs;
}

redis::connection& abi_resolver::get_connection() {
  if (!redis_) redis_.emplace(sources_.redis, sources_.cancellation);
  return *redis_;
}

}  // namespace windlass::sources
