// Antelope's names: up to 13 characters in 64 bits.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace windlass {

enum class name : std::uint64_t {};

inline constexpr std::string_view name_alphabet = ".12345abcdefghijklmnopqrstuvwxyz";
inline constexpr std::size_t name_chars_max = 13;

inline constexpr auto name_symbols = [] {
  std::array<std::uint8_t, 256> symbols{};
  for (std::size_t i = 0; i < symbols.size(); ++i)
    symbols[i] = static_cast<std::uint8_t>(name_alphabet.find(static_cast<char>(i)));
  return symbols;
}();

constexpr std::optional<name> parse_name(std::string_view text) {
  if (text.size() > name_chars_max) return std::nullopt;
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::uint64_t symbol = name_symbols[static_cast<std::uint8_t>(text[i])];
    if (symbol >= (i < 12 ? 32U : 16U)) return std::nullopt;
    value |= i < 12 ? symbol << (59 - 5 * i) : symbol;
  }
  return name{value};
}

constexpr name operator""_n(const char* text, std::size_t size) {
  return parse_name({text, size}).value();
}

inline constexpr auto name_char_pairs = [] {
  std::array<std::array<char, 2>, 1024> pairs{};
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {name_alphabet[i >> 5], name_alphabet[i & 31]};
  return pairs;
}();

/// Always writes `name_chars_max` bytes, and returns the end of the name without its trailing dots.
inline char* put_name(char* out, name encoded_name) {
  const auto value = std::to_underlying(encoded_name);
#pragma GCC unroll 6
  for (std::size_t i = 0; i < 6; ++i)
    std::memcpy(out + 2 * i, name_char_pairs[(value >> (54 - 10 * i)) & 1023].data(), 2);
  out[12] = name_alphabet[value & 15];
  return out + static_cast<unsigned>(68 - std::countr_zero(value)) / 5;
}

inline std::string to_string(name encoded_name) {
  std::array<char, name_chars_max> text{};
  return {text.data(), put_name(text.data(), encoded_name)};
}

/// Short names use only the high bits, so the bits must be mixed for use as a hash table index.
inline std::uint64_t hash_name(name key) {
  const auto value = std::to_underlying(key);
  return (value ^ (value >> 32)) * 0x9e3779b97f4a7c15U;
}

}  // namespace windlass
