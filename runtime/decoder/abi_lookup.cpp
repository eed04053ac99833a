#include "runtime/decoder/abi_lookup.hpp"

namespace windlass::decoder {

using absence_reason = abi_resolution::absence_reason;

void abi_lookup::begin_rows(const std::vector<ship::abi_change>& block_abi_changes) {
  if (!changed_entries_.empty()) changed_entries_.clear();
  for (const auto& change : block_abi_changes) apply_setabi(change);
}

void abi_lookup::end_block() {
  for (const auto& [account, changed] : changed_entries_) block_start_entries_[account] = changed;
  begin_rows({});
}

abi_lookup::entry& abi_lookup::get_block_start_entry(name account) {
  const auto [position, is_new] = block_start_entries_.try_emplace(account);
  auto& account_entry = position->second;
  if (!is_new) return account_entry;
  if (const auto known = model::find_known_abi(catalogs_, account)) {
    account_entry.known = *known;
  } else {
    missing_abis_.accounts.push_back(account);
    account_entry.exact = {.resolution = {.reason = absence_reason::unresolved}, .last_valid_version = UINT32_MAX};
  }
  return account_entry;
}

abi_resolution abi_lookup::resolve_abi(entry& account_entry, bool is_guessed) {
  if (account_entry.known.is_unknown) return {.reason = absence_reason::unknown};
  auto& hash = model::select_hash(account_entry.known, is_guessed);
  if (hash == model::no_abi) {
    if (account_entry.packed.empty()) return {.reason = absence_reason::no_abi};
    hash = compute_sha256(account_entry.packed);
  }
  if (compiled_bytes_ > limits::decoder_compiled_abi_bytes) release_compiled_abis();
  auto [is_cached, compiled] = abi_cache_.get_compiled_abi(hash, account_entry.packed);
  if (!is_cached) {
    missing_abis_.hashes.push_back(hash);
    return {.reason = absence_reason::unresolved};
  }
  if (!compiled) return {.reason = absence_reason::unreadable};
  compiled_bytes_ += compiled->get_memory_bytes();
  return {.compiled = abis_in_use_.emplace_back(std::move(compiled)).get(), .is_guessed = is_guessed};
}

/// A compiled ABI can be many times larger than its packed form, and a few bytes of a block are enough to require one.
void abi_lookup::release_compiled_abis() {
  ++cache_version_;
  abis_in_use_.clear();
  compiled_bytes_ = 0;
}

}  // namespace windlass::decoder
