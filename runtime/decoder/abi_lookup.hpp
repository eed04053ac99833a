// Finds the ABI that is active for each payload of one batch.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "runtime/abi/abi_cache.hpp"
#include "runtime/base/keyed_hash.hpp"
#include "runtime/model/abi_selection.hpp"
#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"
#include "runtime/ship/traces.hpp"

namespace windlass::decoder {

struct abi_resolution {
  enum class absence_reason : std::uint8_t { none, no_abi, unreadable, unknown, unresolved };

  const abi::compiled_abi* compiled = nullptr;  ///< Valid until the next lookup.
  absence_reason reason = absence_reason::none;
  bool is_guessed = false;
};

class abi_lookup {
 public:
  abi_lookup(const model::abi_catalogs& catalogs, abi::abi_cache& cache) : catalogs_{catalogs}, abi_cache_{cache} {}

  // These four functions are called in this order for each block.
  void begin_block(std::uint32_t block_num) { block_num_ = block_num; }
  void apply_setabi(const ship::abi_change& change) { changed_entries_[change.account] = {.packed = change.packed}; }
  void begin_rows(const std::vector<ship::abi_change>& block_abi_changes);
  void end_block();

  /// Returns the ABI for an action or for a row that is present.
  abi_resolution get_current_abi(name account) {
    if (!changed_entries_.empty()) [[unlikely]]
      if (const auto changed = changed_entries_.find(account); changed != changed_entries_.end())
        return select_abi(changed->second);
    return get_block_start_abi(account);
  }

  /// Returns the ABI for a removed row, whose bytes were written before the block.
  abi_resolution get_block_start_abi(name account) {
    auto& recent = recent_entries_[hash_name(account) >> 56];
    if (recent.entry == nullptr || recent.account != account) [[unlikely]]
      recent = {account, &get_block_start_entry(account)};
    return select_abi(*recent.entry);
  }

  const model::missing_abis& get_missing_abis() const { return missing_abis_; }

 private:
  /// Users choose account names, and could make them collide under `std::hash`.
  struct name_hasher {
    std::size_t operator()(name account) const noexcept {
      return compute_keyed_hash({reinterpret_cast<const char*>(&account), sizeof account});
    }
  };
  struct cached_resolution {
    abi_resolution resolution;
    std::uint32_t last_valid_version = 0;  // The last `cache_version_` in which `resolution` is valid.
  };
  /// An ABI is hashed, looked up and compiled only when a payload needs it.
  struct entry {
    std::string_view packed;  // Set instead of `known` if the ABI was set in this batch.
    model::known_abi known;
    cached_resolution exact;
    cached_resolution guess;
  };
  struct recent_entry {
    name account{};
    abi_lookup::entry* entry = nullptr;
  };

  abi_resolution select_abi(entry& account_entry) {
    const bool is_guessed = model::is_guessed_at(account_entry.known, block_num_);
    auto& cached = is_guessed ? account_entry.guess : account_entry.exact;
    if (cached.last_valid_version < cache_version_) [[unlikely]] {
      cached.resolution = resolve_abi(account_entry, is_guessed);
      cached.last_valid_version = cached.resolution.compiled != nullptr ? cache_version_ : UINT32_MAX;
    }
    return cached.resolution;
  }
  entry& get_block_start_entry(name account);
  abi_resolution resolve_abi(entry& account_entry, bool is_guessed);
  void release_compiled_abis();

  const model::abi_catalogs& catalogs_;
  abi::abi_cache& abi_cache_;
  std::uint32_t block_num_ = 0;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<name, entry, name_hasher> block_start_entries_{&arena_};
  std::unordered_map<name, entry, name_hasher> changed_entries_;
  std::array<recent_entry, 256> recent_entries_{};
  std::vector<abi::compiled_abi_ptr> abis_in_use_;
  std::size_t compiled_bytes_ = 0;
  std::uint32_t cache_version_ = 1;  // Incremented when `abis_in_use_` is cleared.
  model::missing_abis missing_abis_;
};

}  // namespace windlass::decoder
