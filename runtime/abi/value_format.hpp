// The text forms of built-in types, as specified in docs/events.md.
// Each function writes at most `formatted_chars_max` bytes. It returns their end, or null if the value is invalid.
#pragma once

#include <cstdint>
#include <cstring>

namespace windlass::abi {

__extension__ using int128 = __int128;
__extension__ using uint128 = unsigned __int128;

inline constexpr std::size_t formatted_chars_max = 64;

inline char* put_bool(char* out, bool value) {
  const std::size_t true_bit = value ? 1 : 0;
  std::memcpy(out, &"falsetrue"[5 * true_bit], 5);
  return out + (5 - true_bit);
}
char* put_decimal(char* out, std::uint64_t value);
char* put_signed(char* out, std::int64_t value);
char* put_uint128(char* out, uint128 value);
char* put_int128(char* out, int128 value);
char* put_float32(char* out, float value);
char* put_float64(char* out, double value);
/// Writes a finite `value` as a JSON number.
char* put_json_number(char* out, double value);
char* put_float128(char* out, uint128 bits);
char* put_time_point(char* out, std::int64_t unix_us);
char* put_time_point_sec(char* out, std::uint32_t unix_seconds);
char* put_block_timestamp(char* out, std::uint32_t slot);
char* put_symbol_code(char* out, std::uint64_t code);
char* put_symbol(char* out, std::uint64_t symbol);

struct asset {
  std::int64_t amount;
  std::uint64_t symbol;
};
char* put_asset(char* out, asset value);

/// Returns the double that the output of `put_float32` denotes: 0.1 for 0.1F, whereas a cast gives 0.10000000149011612.
double widen_float32(float value);

}  // namespace windlass::abi
