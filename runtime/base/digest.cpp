#include "runtime/base/digest.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <charconv>
#include <random>
#include <utility>

#include "runtime/base/cursor.hpp"
#include "runtime/base/simd.hpp"

namespace windlass {
namespace {

const unsigned char* to_unsigned(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

unsigned char* to_unsigned(char* bytes) {
  return reinterpret_cast<unsigned char*>(bytes);
}

uint8x16 to_hex_digits(uint8x16 nibbles) {
  const auto letter_mask = std::bit_cast<uint8x16>(std::bit_cast<int8x16>(nibbles) > 9);
  return nibbles + '0' + (letter_mask & ('a' - '0' - 10));
}

}  // namespace

digest compute_sha256(std::string_view bytes) {
  digest hash;
  SHA256(to_unsigned(bytes.data()), bytes.size(), to_unsigned(hash.data()));
  return hash;
}

std::string generate_random_token() {
  std::random_device entropy;
  return to_hex(
      packer{}.write_value(entropy()).write_value(entropy()).write_value(entropy()).write_value(entropy()).str());
}

char* put_hex(char* out, std::string_view bytes) {
  for (; bytes.size() >= sizeof(uint8x16); bytes.remove_prefix(sizeof(uint8x16))) {
    const auto chunk = load_unaligned<uint8x16>(bytes.data());
    const uint8x16 high = to_hex_digits(chunk >> 4);
    const uint8x16 low = to_hex_digits(chunk & 15);
    store_unaligned(out, __builtin_shufflevector(high, low, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
    store_unaligned(out + 16,
                    __builtin_shufflevector(high, low, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
    out += 2 * sizeof(uint8x16);
  }
  constexpr std::string_view digits = "0123456789abcdef";
  for (const char byte : bytes) {
    *out++ = digits[static_cast<std::uint8_t>(byte) >> 4];
    *out++ = digits[static_cast<std::uint8_t>(byte) & 15];
  }
  return out;
}

std::string to_hex(std::string_view bytes) {
  std::string text(2 * bytes.size(), '\0');
  put_hex(text.data(), bytes);
  return text;
}

std::optional<std::string> parse_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string bytes(text.size() / 2, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const char* pair = text.data() + 2 * i;
    if (std::from_chars(pair, pair + 2, to_unsigned(bytes.data())[i], 16).ptr != pair + 2) return std::nullopt;
  }
  return bytes;
}

std::optional<digest> parse_digest(std::string_view text) {
  const auto bytes = parse_hex(text);
  if (!bytes || bytes->size() != sizeof(digest)) return std::nullopt;
  return load_unaligned<digest>(bytes->data());
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(to_unsigned(text.data()), to_unsigned(bytes.data()), static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> parse_base64(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('=') + 1);
  if (text.size() % 4 == 1) return std::nullopt;
  std::string padded{text};
  padded.resize((text.size() + 3) / 4 * 4, '=');
  std::string bytes(padded.size() / 4 * 3, '\0');
  const auto size = static_cast<int>(padded.size());
  if (EVP_DecodeBlock(to_unsigned(bytes.data()), to_unsigned(std::as_const(padded).data()), size) != size / 4 * 3)
    return std::nullopt;
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

}  // namespace windlass
