#include "runtime/abi/value_format.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "runtime/base/buffer.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/time.hpp"

namespace windlass::abi {
namespace {

constexpr std::uint64_t ten_to_8 = 100'000'000;
constexpr std::uint64_t ascii_zeros = 0x3030303030303030;
constexpr std::uint64_t precision_max = 18;

/// Returns the eight decimal digits of a `value` below 10^8, one per byte, in output order. The divisions run in
/// parallel within one word, giving two groups of four digits, then four pairs, then eight digits.
inline std::uint64_t to_eight_digits(std::uint64_t value) {
  const std::uint64_t quads = (value / 10'000) | (value % 10'000) << 32;
  const std::uint64_t hundreds = ((quads * 10'486) >> 20) & 0x7f0000007f;
  const std::uint64_t pairs = hundreds | (quads - 100 * hundreds) << 16;
  const std::uint64_t tens = ((pairs * 103) >> 10) & 0x000f000f000f000f;
  return tens | (pairs - 10 * tens) << 8;
}

char* put_digits(char* out, std::uint64_t digits, unsigned digit_count) {
  const std::uint64_t text = (digits | ascii_zeros) >> (64 - 8 * digit_count);
  std::memcpy(out, &text, sizeof text);
  return out + digit_count;
}

/// `value` must be at least 1 and below 10^8.
inline char* put_unpadded(char* out, std::uint64_t value) {
  const auto digits = to_eight_digits(value);
  return put_digits(out, digits, 8 - static_cast<unsigned>(std::countr_zero(digits)) / 8);
}

/// Writes exactly `width` digits. `value` must not have more digits than that.
char* put_padded(char* out, std::uint64_t value, unsigned width) {
  if (width > 8) out = put_padded(out, value / ten_to_8, width - 8);
  return put_digits(out, to_eight_digits(value % ten_to_8), std::min(width, 8U));
}

/// A positive number as its significant digits and the index of the decimal point among them.
struct decimal {
  std::array<char, 32> digits{};
  int digit_count = 0;
  int point_index = 0;

  std::string_view view() const { return {digits.data(), static_cast<std::size_t>(digit_count)}; }
};

template <class Float>
decimal to_shortest_decimal(Float magnitude) {
  std::array<char, 32> text{};
  const char* const end =
      std::to_chars(text.data(), text.data() + text.size(), magnitude, std::chars_format::scientific).ptr;
  decimal number;
  const char* position = text.data();
  for (; *position != 'e'; ++position) {
    if (*position == '.') continue;
    number.digits[static_cast<std::size_t>(number.digit_count)] = *position;
    ++number.digit_count;
  }
  std::from_chars(position + (position[1] == '+' ? 2 : 1), end, number.point_index);
  ++number.point_index;
  return number;
}

/// Implements ECMAScript's Number::toString, which uses an exponent above `integer_digits_max` = 21 integer digits.
char* put_javascript_number(char* out, const decimal& number, int integer_digits_max = 21) {
  const auto digits = number.view();
  const int point_index = number.point_index;
  if (point_index > integer_digits_max || point_index <= -6) {
    *out++ = digits[0];
    if (digits.size() > 1) out = put_text(put_text(out, "."), digits.substr(1));
    return put_decimal(put_text(out, point_index > 0 ? "e+" : "e-"),
                       static_cast<std::uint64_t>(std::abs(point_index - 1)));
  }
  if (point_index <= 0) return put_text(std::fill_n(put_text(out, "0."), -point_index, '0'), digits);
  if (point_index >= number.digit_count)
    return std::fill_n(put_text(out, digits), point_index - number.digit_count, '0');
  const auto integer_digit_count = static_cast<std::size_t>(point_index);
  return put_text(put_text(put_text(out, digits.substr(0, integer_digit_count)), "."),
                  digits.substr(integer_digit_count));
}

/// Returns null unless eight decimals represent `magnitude` exactly, as for most prices and rates. No two numbers of up
/// to 15 digits parse to the same double, so these digits are the shortest representation.
char* put_short_fraction(char* out, double magnitude) {
  if (magnitude < 1e-6 || magnitude >= 1e7) return nullptr;
  const auto units = static_cast<std::uint64_t>(std::llrint(magnitude * ten_to_8));
  if (static_cast<double>(units) / ten_to_8 != magnitude) return nullptr;
  out = put_decimal(out, units / ten_to_8);
  const auto decimals = to_eight_digits(units % ten_to_8);
  return decimals == 0 ? out : put_digits(put_text(out, "."), decimals, 8) - std::countl_zero(decimals) / 8;
}

char* put_sign(char* out, bool is_negative) {
  *out = '-';
  return out + (is_negative ? 1 : 0);
}

std::uint64_t get_magnitude(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return value < 0 ? 0 - bits : bits;
}

}  // namespace

char* put_decimal(char* out, std::uint64_t value) {
  if (value < 10) {
    *out = static_cast<char>('0' + value);
    return out + 1;
  }
  if (value < ten_to_8) return put_unpadded(out, value);
  const auto high = value / ten_to_8;
  out = high < ten_to_8 ? put_unpadded(out, high)
                        : put_digits(put_unpadded(out, high / ten_to_8), to_eight_digits(high % ten_to_8), 8);
  return put_digits(out, to_eight_digits(value % ten_to_8), 8);
}

char* put_signed(char* out, std::int64_t value) {
  return put_decimal(put_sign(out, value < 0), get_magnitude(value));
}

char* put_uint128(char* out, uint128 value) {
  constexpr std::uint64_t ten_to_19 = 10'000'000'000'000'000'000U;
  if (value <= UINT64_MAX) return put_decimal(out, static_cast<std::uint64_t>(value));
  return put_padded(put_uint128(out, value / ten_to_19), static_cast<std::uint64_t>(value % ten_to_19), 19);
}

char* put_int128(char* out, int128 value) {
  const auto bits = static_cast<uint128>(value);
  return put_uint128(put_sign(out, value < 0), value < 0 ? 0 - bits : bits);
}

char* put_float64(char* out, double value) {
  if (std::isnan(value)) return put_text(out, "NaN");
  if (value == 0) return put_text(out, "0");
  out = put_sign(out, value < 0);
  const double magnitude = std::abs(value);
  if (char* const end = put_short_fraction(out, magnitude)) return end;
  return std::isinf(value) ? put_text(out, "Infinity") : put_javascript_number(out, to_shortest_decimal(magnitude));
}

char* put_json_number(char* out, double value) {
  // Parsers such as simdjson reject an integer literal that does not fit 64 bits.
  constexpr int integer_digits_max = 18;
  if (std::abs(value) < 1e18) return put_float64(out, value);
  return put_javascript_number(put_sign(out, value < 0), to_shortest_decimal(std::abs(value)), integer_digits_max);
}

char* put_float32(char* out, float value) {
  if (!std::isfinite(value)) return put_float64(out, value);
  out = put_sign(out, std::signbit(value));
  const float magnitude = std::abs(value);
  constexpr unsigned scale = 10'000'000;
  const double scaled = std::round(double{magnitude} * scale);  // The product is exact: it has at most 41 bits.
  if (double{magnitude} < 1e21 && static_cast<float>(scaled / scale) == magnitude) {
    const auto units = static_cast<uint128>(scaled);
    return put_padded(put_text(put_uint128(out, units / scale), "."), static_cast<std::uint64_t>(units % scale), 7);
  }
  auto number = to_shortest_decimal(magnitude);
  // Halfway between two shortest strings, to_chars selects the even one and JavaScript the larger one.
  const auto exact = to_shortest_decimal(double{magnitude});
  if (exact.digit_count == number.digit_count + 1 && exact.view().starts_with(number.view()) &&
      exact.view().ends_with('5') && !number.view().ends_with('9'))
    ++number.digits[static_cast<std::size_t>(number.digit_count - 1)];
  return put_javascript_number(out, number);
}

double widen_float32(float value) {
  std::array<char, formatted_chars_max> text{};
  double number = 0;
  std::from_chars(text.data(), put_float32(text.data(), value), number);
  return number;
}

char* put_float128(char* out, uint128 bits) {
  return put_hex(put_text(out, "0x"), {reinterpret_cast<const char*>(&bits), sizeof bits});
}

char* put_time_point(char* out, std::int64_t unix_us) {
  constexpr std::int64_t year_1_unix_us = -62'135'596'800'000'000;
  constexpr std::int64_t year_10000_unix_us = 253'402'300'800'000'000;
  if (unix_us < year_1_unix_us || unix_us >= year_10000_unix_us) return put_signed(out, unix_us);
  const std::int64_t remainder_us = (unix_us - year_1_unix_us) % 1000;
  out = put_date_time_ms(out, (unix_us - remainder_us) / 1000);
  return remainder_us == 0 ? out : put_padded(out, static_cast<std::uint64_t>(remainder_us), 3);
}

char* put_time_point_sec(char* out, std::uint32_t unix_seconds) {
  return put_date_time(out, unix_seconds);
}

char* put_block_timestamp(char* out, std::uint32_t slot) {
  return put_date_time_ms(out, slot_to_unix_ms(slot));
}

char* put_symbol_code(char* out, std::uint64_t code) {
  if (code >> 56 != 0) return nullptr;
  for (; code != 0; code >>= 8) {
    const auto letter = static_cast<char>(code);
    if (letter < 'A' || letter > 'Z') return nullptr;
    *out++ = letter;
  }
  return out;
}

char* put_symbol(char* out, std::uint64_t symbol) {
  const auto precision = symbol & 0xff;
  return precision > precision_max ? nullptr : put_symbol_code(put_text(put_decimal(out, precision), ","), symbol >> 8);
}

char* put_asset(char* out, asset value) {
  static constexpr auto powers_of_ten = [] {
    std::array<std::uint64_t, precision_max + 1> powers{1};
    for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  const auto precision = static_cast<unsigned>(value.symbol & 0xff);
  if (precision > precision_max) return nullptr;
  const auto units = get_magnitude(value.amount);
  out = put_decimal(put_sign(out, value.amount < 0), units / powers_of_ten[precision]);
  if (precision > 0) out = put_padded(put_text(out, "."), units % powers_of_ten[precision], precision);
  return put_symbol_code(put_text(out, " "), value.symbol >> 8);
}

}  // namespace windlass::abi
