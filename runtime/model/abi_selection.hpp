// Selects the ABI of an account at a block. Inline, because the decoder calls `is_guessed_at` for every payload.
#pragma once

#include "runtime/model/abi_catalog.hpp"

namespace windlass::model {

/// Searches `catalogs.observed`, then `catalogs.fetched`. If `observed` is complete, an account that it does not list
/// has no ABI. Returns `std::nullopt` if the ABI has to be fetched.
inline std::optional<known_abi> find_known_abi(const abi_catalogs& catalogs, name account) {
  if (const auto* const observed = catalogs.observed.find(account)) return *observed;
  if (catalogs.observed.is_complete) return known_abi{};
  if (const auto* const fetched = catalogs.fetched.find(account)) return *fetched;
  return std::nullopt;
}

inline bool is_guessed_at(const known_abi& abi, std::uint32_t block_num) {
  return block_num <= abi.guessed_through_block;
}

inline digest& select_hash(known_abi& abi, bool is_guessed) {
  return is_guessed ? abi.guessed_hash : abi.hash;
}

}  // namespace windlass::model
