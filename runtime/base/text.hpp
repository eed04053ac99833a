// Functions that repair, quote and parse text, which may contain arbitrary bytes.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/buffer.hpp"

namespace windlass {

bool is_utf8(std::string_view bytes);

/// Replaces each maximal invalid sequence with U+FFFD.
std::string repair_utf8(std::string_view bytes);

/// Appends `bytes` as a JSON string. Returns false if invalid UTF-8 was replaced.
bool append_json_string(buffer& out, std::string_view bytes);
std::string to_json_string(std::string_view bytes);

/// Hex-escapes control characters and invalid UTF-8, so the result is one line that is safe to print on a terminal.
std::string escape_unprintable(std::string_view bytes);

std::string to_lowercase(std::string_view text);
std::string_view trim_whitespace(std::string_view text);
std::vector<std::string_view> split_text(std::string_view text, char separator);

/// Returns nullopt unless all of `text` is a number of type `T`.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace windlass
