// Writes values as MessagePack. Unlike in JSON, integers of up to 64 bits use the int type, and bytes use the bin type.
#pragma once

#include <msgpack/pack.hpp>

#include <bit>

#include "runtime/abi/json_writer.hpp"

namespace windlass::abi {

class msgpack_writer {
 public:
  explicit msgpack_writer(buffer& out) : out_{out}, packer_{out} {}

  void write_null() { packer_.pack_nil(); }
  void write_bool(bool value) {
    if (value)
      packer_.pack_true();
    else
      packer_.pack_false();
  }
  void write_integer(std::uint64_t value) { packer_.pack_uint64(value); }
  void write_integer(std::int64_t value) { packer_.pack_int64(value); }

  /// A reader converts an int to a string only if it `exceeds_32_bits`, so a smaller value is stored as a string.
  /// The same rule then expands both number formats, without the ABI or the index's settings.
  void write_integer_string(std::uint64_t value) { write_integer_string(value, put_decimal); }
  void write_integer_string(std::int64_t value) { write_integer_string(value, put_signed); }

  /// Does not use `pack_double`, which packs a whole number as an int.
  void write_float(double value) {
    constexpr char float64_marker = '\xcb';
    const auto big_endian = std::byteswap(std::bit_cast<std::uint64_t>(value == 0 ? 0 : value));  // JSON has no -0.
    out_.push_back(float64_marker);
    out_.write(reinterpret_cast<const char*>(&big_endian), sizeof big_endian);
  }

  /// Formats `value` after a one-byte header, which allows up to 31 characters. A longer string is written again.
  template <class Formatter, class Value>
  bool write_formatted(Formatter formatter, Value value) {
    char* const text = out_.reserve(formatted_chars_max + 2) + 1;
    char* const end = formatter(text, value);
    if (end == nullptr) return false;
    const auto size = static_cast<std::uint32_t>(end - text);
    if (size > 31) [[unlikely]]
      return write_string(std::string{text, size});
    packer_.pack_str(size);
    out_.commit(end);
    return true;
  }

  bool write_string(std::string_view text) {
    const bool is_valid = text.empty() || is_utf8(text);
    if (is_valid)
      write_valid_string(text);
    else
      write_valid_string(repair_utf8(text));
    return is_valid;
  }
  void write_bytes(std::string_view value) {
    packer_.pack_bin(static_cast<std::uint32_t>(value.size()));
    out_.append(value);
  }

  void begin_array(std::uint32_t count) { packer_.pack_array(count); }
  void write_separator() {}
  void end_array() {}

  void begin_variant(const compiled_abi& abi, const member& variant_case) {
    packer_.pack_array(2);
    write_key(abi, variant_case);
  }
  void end_variant() {}

  std::size_t begin_object(std::uint32_t count) {
    packer_.pack_map(count);
    return 0;
  }
  void write_key(const compiled_abi& abi, const member& field) {
    packer_.pack_str(field.label.size);
    append_padded(out_, abi.get_text(field.label));
  }
  void write_key(std::string_view label) { write_valid_string(label); }
  void end_object(std::size_t /*start*/) {}

 private:
  template <class Value, class Formatter>
  void write_integer_string(Value value, Formatter formatter) {
    if (exceeds_32_bits(value))
      write_integer(value);
    else
      write_formatted(formatter, value);
  }

  void write_valid_string(std::string_view text) {
    packer_.pack_str(static_cast<std::uint32_t>(text.size()));
    out_.append(text);
  }

  buffer& out_;
  msgpack::packer<buffer> packer_;
};

}  // namespace windlass::abi
