// 16-byte SIMD operations on the compiler's vector types: SSE2 on any x86-64 and NEON on arm64.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace windlass {

using uint8x16 = std::uint8_t __attribute__((vector_size(16)));
using int8x16 = std::int8_t __attribute__((vector_size(16)));

/// Returns a mask with one bit for each lane in which `comparison` is true.
inline std::uint64_t to_bitmask(int8x16 comparison) {
#ifdef __SSE2__
  return static_cast<unsigned>(_mm_movemask_epi8(std::bit_cast<__m128i>(comparison)));
#else
  const auto gather_high_bits = [](std::uint64_t word) {
    return (word & 0x8080808080808080) * 0x0002040810204081 >> 56;
  };
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2> >(comparison);
  return gather_high_bits(halves[0]) | gather_high_bits(halves[1]) << 8;
#endif
}

inline void store_unaligned(char* out, uint8x16 value) {
  std::memcpy(out, &value, sizeof value);
}

}  // namespace windlass
