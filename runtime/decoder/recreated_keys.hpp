// Finds the rows of one table that a block removes and creates again.
#pragma once

#include <bit>
#include <string_view>
#include <vector>

#include "runtime/base/keyed_hash.hpp"

namespace windlass::decoder {

/// An open-addressing hash set that reuses its memory between blocks. A node sends a table's removed rows before the
/// created ones, so only the rows after the first removal have to be inserted.
class recreated_keys {
 public:
  void reset(std::size_t max_key_count) { slots_.assign(std::bit_ceil(2 * max_key_count + 1), {}); }
  void insert(std::string_view key) { find_slot(key) = key; }
  bool contains(std::string_view key) { return find_slot(key).data() != nullptr; }

 private:
  std::string_view& find_slot(std::string_view key) {
    for (auto index = compute_keyed_hash(key);; ++index) {
      auto& slot = slots_[index & (slots_.size() - 1)];
      if (slot.data() == nullptr || slot == key) return slot;
    }
  }

  std::vector<std::string_view> slots_;
};

}  // namespace windlass::decoder
