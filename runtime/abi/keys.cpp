#include "runtime/abi/keys.hpp"

// The one-shot RIPEMD160 needs no provider lookup and no allocation, unlike its EVP successor.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/ripemd.h>

#include <algorithm>
#include <array>

#include "runtime/abi/value_format.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::abi {
namespace {

constexpr std::array<std::string_view, 3> curve_names{"K1", "R1", "WA"};
constexpr std::uint8_t webauthn_curve = 2;
constexpr std::size_t checksum_bytes = 4;
constexpr std::size_t encoded_bytes_max = limits::webauthn_bytes + checksum_bytes;

char* put_base58(char* out, std::string_view bytes) {
  constexpr std::string_view alphabet = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
  constexpr std::uint64_t five_digit_base = 58ULL * 58 * 58 * 58 * 58;
  constexpr std::uint64_t limb_base = five_digit_base * five_digit_base;
  constexpr std::size_t round_bytes = 7;
  constexpr auto reciprocal = static_cast<std::uint64_t>((uint128{1} << (64 + 8 * round_bytes)) / limb_base);
  for (; bytes.starts_with('\0'); bytes.remove_prefix(1)) *out++ = alphabet[0];

  // Each limb has ten digits, least significant limb first. Each round multiplies by 2^56 and propagates every carry by
  // only one limb, so that the limbs have no serial dependency. A carry may be one too small, but a limb still stays
  // below `3 * limb_base`.
  std::array<std::uint64_t, encoded_bytes_max / round_bytes + 2> limbs;  // NOLINT(*-member-init): set before use.
  std::size_t limb_count = 0;
  while (!bytes.empty()) {
    std::uint64_t carry = 0;
    for (auto count = (bytes.size() - 1) % round_bytes + 1; count > 0; --count) {
      carry = carry << 8 | static_cast<std::uint8_t>(bytes[0]);
      bytes.remove_prefix(1);
    }
    for (std::size_t i = 0; i < limb_count; ++i) {
      const auto quotient = static_cast<std::uint64_t>(uint128{limbs[i]} * reciprocal >> 64);
      limbs[i] = (limbs[i] << 8 * round_bytes) - quotient * limb_base + carry;
      carry = quotient;
    }
    if (carry != 0) {
      limbs[limb_count] = carry;
      ++limb_count;
    }
  }

  std::array<char, 10 * limbs.size()> digits;  // NOLINT(*-member-init): set before use.
  char* const end = digits.data() + digits.size();
  char* first_digit = end;
  const auto prepend_five_digits = [&](std::uint64_t group) {
    auto remainder = static_cast<std::uint32_t>(group);
#pragma GCC unroll 5
    for (int digit = 0; digit < 5; ++digit) {
      *--first_digit = alphabet[remainder % 58];
      remainder /= 58;
    }
  };
  std::uint64_t carry = 0;
  for (std::size_t i = 0; i < limb_count || carry != 0; ++i) {
    carry += i < limb_count ? limbs[i] : 0;
    prepend_five_digits(carry % limb_base % five_digit_base);
    prepend_five_digits(carry % limb_base / five_digit_base);
    carry /= limb_base;
  }
  return std::copy(std::find_if(first_digit, end, [&](char digit) { return digit != alphabet[0]; }), end, out);
}

}  // namespace

bool try_read_key(cursor& in, key_kind kind, packed_key& key) {
  if (!in.try_read(key.curve) || key.curve >= curve_names.size()) return false;
  const char* const start = in.get_position();
  const bool is_public = kind == key_kind::public_key;
  std::string_view part;
  if (!in.try_read_bytes(is_public ? 33 : 65, part)) return false;
  if (key.curve == webauthn_curve) {
    // A key has a user presence byte and a relying party id. A signature has authenticator data and client JSON.
    const bool has_first_field = is_public ? in.try_read_bytes(1, part) : in.try_read_prefixed_bytes(part);
    if (!has_first_field || !in.try_read_prefixed_bytes(part)) return false;
  }
  key.bytes = in.get_bytes_since(start);
  return true;
}

void append_key(buffer& out, key_kind kind, const packed_key& key) {
  const auto curve = curve_names[key.curve];
  std::array<char, encoded_bytes_max> encoded_input;  // NOLINT(*-member-init): set before use.
  char* const suffix = put_text(encoded_input.data(), key.bytes);
  put_text(suffix, curve);
  std::array<unsigned char, RIPEMD160_DIGEST_LENGTH> hash{};
  RIPEMD160(reinterpret_cast<const unsigned char*>(encoded_input.data()), key.bytes.size() + curve.size(), hash.data());
  std::memcpy(suffix, hash.data(), checksum_bytes);

  char* position = put_text(out.reserve(2 * key.bytes.size()), kind == key_kind::public_key ? "PUB_" : "SIG_");
  position = put_text(put_text(position, curve), "_");
  out.commit(put_base58(position, {encoded_input.data(), key.bytes.size() + checksum_bytes}));
}

}  // namespace windlass::abi
