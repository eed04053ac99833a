// A randomly keyed hash for tables whose keys come from the chain. With a predictable hash function, a contract could
// make all its keys collide.
#pragma once

#include "runtime/base/cursor.hpp"
#include "runtime/base/digest.hpp"

namespace windlass {

inline std::uint64_t compute_keyed_hash(std::string_view key) {
  __extension__ using product_type = unsigned __int128;
  static const auto secret = load_unaligned<std::uint64_t>(compute_sha256(generate_random_token()).data());
  auto hash = secret;
  const auto mix = [&](std::uint64_t word) {
    const auto product = product_type{hash ^ word} * 0x9e3779b97f4a7c15U;
    hash = static_cast<std::uint64_t>(product ^ product >> 64);
  };
  for (; key.size() >= sizeof hash; key.remove_prefix(sizeof hash)) mix(load_unaligned<std::uint64_t>(key.data()));
  for (const char byte : key) mix(static_cast<std::uint8_t>(byte));
  return hash;
}

}  // namespace windlass
