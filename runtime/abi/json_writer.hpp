// Writes values as JSON. `msgpack_writer` has the same interface, and `renderer` works with both.
#pragma once

#include "runtime/abi/compiled_abi.hpp"
#include "runtime/abi/value_format.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/text.hpp"

namespace windlass::abi {

/// Appends `text`, which must come from `compiled_abi::get_text`. Most texts are short enough for one fixed-size copy.
inline void append_padded(buffer& out, std::string_view text) {
  char* position = out.reserve(text.size());
  if (text.size() <= text_padding_bytes) [[likely]]
    std::memcpy(position, text.data(), text_padding_bytes);
  else
    std::memcpy(position, text.data(), text.size());
  out.commit(position + text.size());
}

/// Returns true if `value` is large enough that wharfkit formats it as a string.
inline bool exceeds_32_bits(std::uint64_t value) {
  return value > UINT32_MAX;
}
inline bool exceeds_32_bits(std::int64_t value) {
  return value > UINT32_MAX || value < -std::int64_t{UINT32_MAX};
}

class json_writer {
 public:
  explicit json_writer(buffer& out) : out_{out} {}

  void write_null() { out_.append("null"); }
  void write_bool(bool value) { out_.commit(put_bool(out_.reserve(formatted_chars_max), value)); }

  /// Writes a string if `exceeds_32_bits(value)`, and a number otherwise.
  void write_integer(std::uint64_t value) { write_number(exceeds_32_bits(value), put_decimal, value); }
  void write_integer(std::int64_t value) { write_number(exceeds_32_bits(value), put_signed, value); }
  /// Writes a string regardless of the magnitude.
  void write_integer_string(std::uint64_t value) { write_number(true, put_decimal, value); }
  void write_integer_string(std::int64_t value) { write_number(true, put_signed, value); }
  /// `value` must be finite.
  void write_float(double value) { write_number(false, put_json_number, value); }

  /// Writes a short string that needs no escaping, directly into the buffer. `formatter` is a function from
  /// value_format.hpp. Returns false if `value` is invalid.
  template <class Formatter, class Value>
  bool write_formatted(Formatter formatter, Value value) {
    char* end = formatter(put_text(out_.reserve(formatted_chars_max + 2), "\""), value);
    if (end != nullptr) out_.commit(put_text(end, "\""));
    return end != nullptr;
  }

  /// Returns false if `text` contained invalid UTF-8, which was replaced.
  bool write_string(std::string_view text) { return append_json_string(out_, text); }
  void write_bytes(std::string_view value) {
    out_.commit(put_text(put_hex(put_text(out_.reserve(2 * value.size() + 2), "\""), value), "\""));
  }

  void begin_array(std::uint32_t /*count*/) { out_.push_back('['); }
  void write_separator() { out_.push_back(','); }
  void end_array() { out_.push_back(']'); }

  void begin_variant(const compiled_abi& abi, const member& variant_case) {
    append_padded(out_, abi.get_text(variant_case.json_prefix));
  }
  void end_variant() { out_.push_back(']'); }

  // Every key is written with a comma before it, and the first comma then becomes the opening brace.
  std::size_t begin_object(std::uint32_t /*count*/) { return out_.size(); }
  void write_key(const compiled_abi& abi, const member& field) { append_padded(out_, abi.get_text(field.json_prefix)); }
  void write_key(std::string_view label) {
    out_.push_back(',');
    write_string(label);
    out_.push_back(':');
  }
  void end_object(std::size_t start) {
    if (out_.size() == start) out_.push_back(',');
    out_.data()[start] = '{';
    out_.push_back('}');
  }

 private:
  template <class Formatter, class Value>
  void write_number(bool is_quoted, Formatter formatter, Value value) {
    // This is branchless, because `is_quoted` depends on the data and is hard to predict.
    const std::size_t quote_bytes = is_quoted ? 1 : 0;
    char* const start = out_.reserve(formatted_chars_max + 2);
    *start = '"';
    char* const end = formatter(start + quote_bytes, value);
    *end = '"';
    out_.commit(end + quote_bytes);
  }

  buffer& out_;
};

}  // namespace windlass::abi
