#include "runtime/base/text.hpp"

#include <simdjson.h>

#include <algorithm>
#include <cctype>

#include "runtime/base/cursor.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/simd.hpp"

namespace windlass {
namespace {

struct utf8_sequence {
  std::size_t length;
  bool is_valid;
};

/// Returns the first character of `bytes`, or the longest valid prefix of a character (Unicode, table 3-7).
utf8_sequence scan_utf8_sequence(std::string_view bytes) {
  const auto lead_byte = static_cast<std::uint8_t>(bytes[0]);
  if (lead_byte < 0x80) return {.length = 1, .is_valid = true};
  if (lead_byte < 0xc2 || lead_byte > 0xf4) return {.length = 1, .is_valid = false};
  const std::size_t length = lead_byte < 0xe0 ? 2 : lead_byte < 0xf0 ? 3 : 4;
  std::uint8_t min_byte = lead_byte == 0xe0 ? 0xa0 : lead_byte == 0xf0 ? 0x90 : 0x80;
  std::uint8_t max_byte = lead_byte == 0xed ? 0x9f : lead_byte == 0xf4 ? 0x8f : 0xbf;
  for (std::size_t i = 1; i < length; ++i) {
    if (i == bytes.size()) return {.length = i, .is_valid = false};
    const auto next_byte = static_cast<std::uint8_t>(bytes[i]);
    if (next_byte < min_byte || next_byte > max_byte) return {.length = i, .is_valid = false};
    min_byte = 0x80;
    max_byte = 0xbf;
  }
  return {.length = length, .is_valid = true};
}

struct escape_sequence {
  std::array<char, 7> text;
  std::uint8_t size;
};

/// The escape sequences that JSON requires, indexed by character.
constexpr auto escapes = [] {
  constexpr std::string_view hex = "0123456789abcdef";
  std::array<escape_sequence, '\\' + 1> table{};
  for (std::size_t control = 0; control < ' '; ++control)
    table[control] = {{'\\', 'u', '0', '0', hex[control / 16], hex[control % 16]}, 6};
  for (const std::string_view pair : {"\"\"", "\\\\", "\nn", "\rr", "\tt"})
    table[static_cast<std::uint8_t>(pair[0])] = {{'\\', pair[1]}, 2};
  return table;
}();

/// Escapes the first `count` of `Width` bytes. It always copies `Width` bytes, regardless of the distance to the next
/// escape, so it reads up to `2 * Width` bytes.
template <std::size_t Width>
[[gnu::always_inline]] inline char* put_escaped_chunk(char* out, const char* in, std::size_t count,
                                                      uint8x16& combined_bits) {
  static_assert(Width <= buffer::padding_bytes);
  std::uint64_t escape_mask = 0;
#pragma GCC unroll 4
  for (std::size_t offset = 0; offset < Width; offset += sizeof(uint8x16)) {
    const auto chunk = load_unaligned<uint8x16>(in + offset);
    combined_bits |= chunk;
    escape_mask |= to_bitmask((chunk < ' ') | (chunk == '"') | (chunk == '\\')) << offset;
  }
  std::size_t processed_bytes = 0;
  for (escape_mask &= UINT64_MAX >> (64 - count); escape_mask != 0; escape_mask &= escape_mask - 1) {
    const auto offset = static_cast<std::size_t>(std::countr_zero(escape_mask));
    const auto& replacement = escapes[static_cast<std::uint8_t>(in[offset])];
    std::memcpy(out, in + processed_bytes, Width);
    std::memcpy(out + (offset - processed_bytes), &replacement, sizeof replacement);
    out += offset - processed_bytes + replacement.size;
    processed_bytes = offset + 1;
  }
  std::memcpy(out, in + processed_bytes, Width);
  return out + (count - processed_bytes);
}

/// Appends `text` as a quoted and escaped string. Returns true if `text` is ASCII.
bool append_quoted(buffer& out, std::string_view text) {
  constexpr std::size_t escape_bytes_max = 6;
  constexpr std::size_t wide_chunk_bytes = 64;
  constexpr std::size_t narrow_chunk_bytes = 32;
  char* position = put_text(out.reserve(escape_bytes_max * text.size() + 2), "\"");
  uint8x16 combined_bits{};
  for (; text.size() >= 2 * wide_chunk_bytes; text.remove_prefix(wide_chunk_bytes))
    position = put_escaped_chunk<wide_chunk_bytes>(position, text.data(), wide_chunk_bytes, combined_bits);

  // NOLINTNEXTLINE(*-member-init): uninitialized bytes may be copied, but are overwritten in the output.
  std::array<char, 2 * wide_chunk_bytes + narrow_chunk_bytes> padded;
  std::memset(put_text(padded.data(), text), 0, narrow_chunk_bytes);
  for (std::size_t processed_bytes = 0; processed_bytes < text.size(); processed_bytes += narrow_chunk_bytes)
    position = put_escaped_chunk<narrow_chunk_bytes>(position, padded.data() + processed_bytes,
                                                     std::min(narrow_chunk_bytes, text.size() - processed_bytes),
                                                     combined_bits);
  out.commit(put_text(position, "\""));
  return to_bitmask(std::bit_cast<int8x16>(combined_bits) < 0) == 0;
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  return simdjson::validate_utf8(bytes);
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [length, is_valid] = scan_utf8_sequence(bytes);
    text += is_valid ? bytes.substr(0, length) : "\xef\xbf\xbd";
    bytes.remove_prefix(length);
  }
  return text;
}

bool append_json_string(buffer& out, std::string_view bytes) {
  if (bytes.empty()) {
    out.append(R"("")");
    return true;
  }
  const auto start = out.size();
  if (append_quoted(out, bytes) || is_utf8(bytes)) return true;
  out.truncate(start);
  append_quoted(out, repair_utf8(bytes));
  return false;
}

std::string to_json_string(std::string_view bytes) {
  buffer out;
  append_json_string(out, bytes);
  return std::string{out.view()};
}

std::string escape_unprintable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [length, is_valid] = scan_utf8_sequence(bytes);
    const auto character = bytes.substr(0, length);
    const bool is_control = character < " " || (character >= "\x7f" && character < "\xc2\xa0");
    if (is_valid && !is_control)
      text += character;
    else
      for (const char& byte : character) text += "\\x" + to_hex(std::string_view{&byte, 1});
    bytes.remove_prefix(length);
  }
  return text;
}

std::string to_lowercase(std::string_view text) {
  std::string lower{text};
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return lower;
}

std::string_view trim_whitespace(std::string_view text) {
  constexpr std::string_view whitespace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(whitespace)));
  return text.substr(0, text.find_last_not_of(whitespace) + 1);
}

std::vector<std::string_view> split_text(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

}  // namespace windlass
