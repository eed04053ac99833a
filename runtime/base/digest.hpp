// 32-byte ids and hashes, and the text forms of binary data.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace windlass {

using digest = std::array<char, 32>;

inline std::string_view get_digest_bytes(const digest& value) {
  return {value.data(), value.size()};
}

digest compute_sha256(std::string_view bytes);

/// Returns 32 random hex digits, which are unique across processes.
std::string generate_random_token();

/// Writes two lowercase hex digits per byte, and returns the end of the output.
char* put_hex(char* out, std::string_view bytes);
std::string to_hex(std::string_view bytes);
inline std::string to_hex(const digest& value) {
  return to_hex(get_digest_bytes(value));
}
std::optional<std::string> parse_hex(std::string_view text);
std::optional<digest> parse_digest(std::string_view text);

std::string to_base64(std::string_view bytes);
/// Accepts any amount of padding, because nodeos up to Leap 4 writes one `=` too many.
std::optional<std::string> parse_base64(std::string_view text);

}  // namespace windlass
