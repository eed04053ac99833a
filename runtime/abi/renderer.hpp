// Decodes a payload with its compiled ABI and writes each value as it is read, without building a tree, allocating
// memory or throwing exceptions.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "runtime/abi/compiled_abi.hpp"
#include "runtime/abi/keys.hpp"
#include "runtime/abi/value_format.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::abi {

enum class render_status : std::uint8_t {
  exact,
  inexact,  ///< The payload has trailing bytes, or invalid UTF-8 or a non-finite float was replaced.
  failed,   ///< Nothing was written.
};

struct render_options {
  /// 64- and 128-bit integers are always strings, and floats are numbers. If false, both are as wharfkit formats them.
  bool uses_typed_numbers = false;
};

/// The output of a value is at most eight times its input bytes. Output that an ABI can produce without reading input,
/// such as names and punctuation, consumes an output budget. Every step reads input or consumes budget, so the time is
/// also bounded, and both formats fail on the same payloads.
template <class Writer>
class renderer {
 public:
  explicit renderer(buffer& out, render_options options = {}) : out_{out}, writer_{out}, options_{options} {}

  render_status render_payload(const compiled_abi& abi, const type& root_type, std::string_view bytes,
                               bool uses_reduced_budget = false) {
    const auto start = out_.size();
    abi_ = &abi;
    in_ = cursor{bytes};
    is_repaired_ = false;
    initial_output_budget_ = get_output_budget(bytes.size(), uses_reduced_budget);
    output_budget_ = initial_output_budget_;
    if (render_value(root_type, 0))
      return in_.get_remaining_size() == 0 && !is_repaired_ ? render_status::exact : render_status::inexact;
    out_.truncate(start);
    return render_status::failed;
  }

  /// Returns the output budget that the last payload consumed, even if decoding failed.
  std::size_t get_consumed_budget() const { return initial_output_budget_ - output_budget_; }

  /// Returns the cause of the last failure and the path of the field that failed.
  std::string get_error_message() const {
    return error_path_.empty() ? std::string{error_cause_}
                               : std::string{error_cause_} + " at " + error_path_.substr(error_path_[0] == '.' ? 1 : 0);
  }

 private:
  /// The output that a value can produce without reading input: `null`, or its brackets or quotes.
  static constexpr std::size_t bare_value_bytes = 4;

  /// A large payload has a lower rate, because one cheap notification repeats all its bytes.
  static std::size_t get_output_budget(std::size_t input_bytes, bool uses_reduced_budget) {
    if (uses_reduced_budget)
      return limits::payload_output_base_bytes + limits::reduced_output_per_input_byte * input_bytes;
    const auto small_bytes = std::min(input_bytes, limits::small_payload_bytes);
    return std::min(limits::payload_output_base_bytes + limits::payload_output_per_input_byte * small_bytes +
                        limits::large_payload_output_per_input_byte * (input_bytes - small_bytes),
                    limits::payload_output_bytes);
  }

  bool render_value(const type& value_type, std::size_t depth) {
    switch (value_type.kind) {
      case type_kind::boolean:
        return render_fixed_size<std::uint8_t>([&](auto byte) { writer_.write_bool(byte != 0); });
      case type_kind::int8: return render_integer<std::int8_t, std::int64_t>();
      case type_kind::uint8: return render_integer<std::uint8_t, std::uint64_t>();
      case type_kind::int16: return render_integer<std::int16_t, std::int64_t>();
      case type_kind::uint16: return render_integer<std::uint16_t, std::uint64_t>();
      case type_kind::int32: return render_integer<std::int32_t, std::int64_t>();
      case type_kind::uint32: return render_integer<std::uint32_t, std::uint64_t>();
      case type_kind::int64: return render_fixed_size<std::int64_t>([&](auto number) { write_integer64(number); });
      case type_kind::uint64: return render_fixed_size<std::uint64_t>([&](auto number) { write_integer64(number); });
      case type_kind::int128: return render_integer128<int128, std::int64_t>(put_int128);
      case type_kind::uint128: return render_integer128<uint128, std::uint64_t>(put_uint128);
      case type_kind::varint32:
      case type_kind::varuint32: return render_varint(value_type.kind == type_kind::varint32);
      case type_kind::float32: return render_float<float>(put_float32, widen_float32);
      case type_kind::float64: return render_float<double>(put_float64, std::identity{});
      case type_kind::float128: return render_formatted<uint128>(put_float128);
      case type_kind::time_point: return render_formatted<std::int64_t>(put_time_point);
      case type_kind::time_point_sec: return render_formatted<std::uint32_t>(put_time_point_sec);
      case type_kind::block_timestamp: return render_formatted<std::uint32_t>(put_block_timestamp);
      case type_kind::name: return render_formatted<name>(put_name);
      case type_kind::symbol: return render_formatted<std::uint64_t>(put_symbol);
      case type_kind::symbol_code: return render_formatted<std::uint64_t>(put_symbol_code);
      case type_kind::asset: return render_formatted<asset>(put_asset);
      case type_kind::extended_asset: return render_extended_asset();
      case type_kind::bytes:
      case type_kind::string: return render_prefixed_bytes(value_type.kind == type_kind::string);
      case type_kind::checksum160: return render_checksum(20);
      case type_kind::checksum256: return render_checksum(32);
      case type_kind::checksum512: return render_checksum(64);
      case type_kind::public_key: return render_key(key_kind::public_key);
      case type_kind::signature: return render_key(key_kind::signature);
      case type_kind::bitset: return render_bitset();
      case type_kind::alias:
      case type_kind::invalid: return fail_payload(abi_->get_text(value_type.error_message));
      default:
        return depth < limits::nesting_depth ? render_container(value_type, depth + 1)
                                             : fail_payload("nested too deeply");
    }
  }

  bool render_container(const type& value_type, std::size_t depth) {
    std::uint32_t number = 0;
    std::uint8_t presence_flag = 0;
    switch (value_type.kind) {
      case type_kind::optional:
        return in_.try_read(presence_flag) ? render_optional(presence_flag != 0, value_type, depth)
                                           : fail_truncated_payload();
      case type_kind::extension: return render_optional(in_.get_remaining_size() > 0, value_type, depth);
      case type_kind::array:
        return read_varuint32(number) && render_elements(abi_->get_type(value_type.inner_type_index), number, depth);
      case type_kind::fixed_array:
        return render_elements(abi_->get_type(value_type.inner_type_index), value_type.item_count, depth);
      case type_kind::variant: return read_varuint32(number) && render_variant(value_type, number, depth);
      default: {
        const auto start = writer_.begin_object(value_type.item_count);
        if (!render_fields(value_type, depth)) return false;
        writer_.end_object(start);
        return true;
      }
    }
  }

  bool render_optional(bool is_present, const type& value_type, std::size_t depth) {
    if (is_present) return render_value(abi_->get_type(value_type.inner_type_index), depth);
    writer_.write_null();
    return true;
  }

  bool render_fields(const type& value_type, std::size_t depth) {
    if (value_type.inner_type_index != no_type && !render_fields(abi_->get_type(value_type.inner_type_index), depth))
      return false;
    for (const auto& field : abi_->get_members(value_type)) {
      if (!consume_budget(field.json_prefix.size + bare_value_bytes)) return false;
      writer_.write_key(*abi_, field);
      if (!render_value(abi_->get_type(field.type_index), depth)) return prepend_path(field);
    }
    return true;
  }

  bool render_elements(const type& element, std::uint32_t count, std::size_t depth) {
    // `count` can exceed the input size only if the elements can be empty, and few of those fit in the budget.
    if (count > in_.get_remaining_size() + limits::payload_output_base_bytes)
      return fail_payload("an array is longer than the data");
    if (!consume_budget(std::size_t{count} * (1 + bare_value_bytes))) return false;
    writer_.begin_array(count);
    for (std::uint32_t i = 0; i < count; ++i) {
      if (i > 0) writer_.write_separator();
      if (!render_value(element, depth)) return prepend_path('[' + std::to_string(i) + ']');
    }
    writer_.end_array();
    return true;
  }

  bool render_variant(const type& value_type, std::uint32_t index, std::size_t depth) {
    if (index >= value_type.member_count) return fail_payload("a variant's index is out of range");
    const auto& selected_case = abi_->get_members(value_type)[index];
    if (!consume_budget(selected_case.json_prefix.size + bare_value_bytes)) return false;
    writer_.begin_variant(*abi_, selected_case);
    if (!render_value(abi_->get_type(selected_case.type_index), depth)) return prepend_path(selected_case);
    writer_.end_variant();
    return true;
  }

  template <class T, class Write>
  bool render_fixed_size(Write write) {
    T input_value{};
    if (!in_.try_read(input_value)) return fail_truncated_payload();
    write(input_value);
    return true;
  }

  template <class T, class Widened>
  bool render_integer() {
    return render_fixed_size<T>([&](T number) { writer_.write_integer(Widened{number}); });
  }

  template <class T>
  void write_integer64(T number) {
    if (options_.uses_typed_numbers)
      writer_.write_integer_string(number);
    else
      writer_.write_integer(number);
  }

  template <class T, class Formatter, class Widen>
  bool render_float(Formatter formatter, Widen widen) {
    if (!options_.uses_typed_numbers) return render_formatted<T>(formatter);
    return render_fixed_size<T>([&](T number) {
      if (std::isfinite(number)) return writer_.write_float(widen(number));
      writer_.write_null();
      is_repaired_ = true;
    });
  }

  template <class T, class Narrow, class Formatter>
  bool render_integer128(Formatter formatter) {
    return render_fixed_size<T>([&](T number) {
      if (number == static_cast<Narrow>(number))
        write_integer64(static_cast<Narrow>(number));
      else
        writer_.write_formatted(formatter, number);
    });
  }

  bool render_varint(bool is_zigzag) {
    std::uint32_t bits = 0;
    if (!read_varuint32(bits)) return false;
    writer_.write_integer(is_zigzag ? std::int64_t{bits >> 1} ^ -std::int64_t{bits & 1} : std::int64_t{bits});
    return true;
  }

  template <class T, class Formatter>
  bool render_formatted(Formatter formatter) {
    T input_value{};
    if (!in_.try_read(input_value)) return fail_truncated_payload();
    return writer_.write_formatted(formatter, input_value) || fail_payload("a symbol is invalid");
  }

  bool render_extended_asset() {
    const auto start = writer_.begin_object(2);
    writer_.write_key("quantity");
    if (!render_formatted<asset>(put_asset)) return false;
    writer_.write_key("contract");
    if (!render_formatted<name>(put_name)) return false;
    writer_.end_object(start);
    return true;
  }

  bool render_prefixed_bytes(bool is_text) {
    std::string_view bytes;
    if (!in_.try_read_prefixed_bytes(bytes)) return fail_truncated_payload();
    if (is_text)
      is_repaired_ |= !writer_.write_string(bytes);
    else
      writer_.write_bytes(bytes);
    return true;
  }

  bool render_checksum(std::size_t size) {
    std::string_view bytes;
    if (!in_.try_read_bytes(size, bytes)) return fail_truncated_payload();
    writer_.write_bytes(bytes);
    return true;
  }

  bool render_key(key_kind kind) {
    packed_key packed;
    if (!try_read_key(in_, kind, packed)) return fail_payload("a key or signature is cut off or of an unknown curve");
    const auto size = packed.bytes.size();
    if (size > limits::webauthn_bytes) return fail_payload("a WebAuthn key or signature is too long");
    if (!consume_budget(size * size / 64)) return false;  // Base58 takes quadratic time.
    scratch_.clear();
    append_key(scratch_, kind, packed);
    return writer_.write_string(scratch_.view());
  }

  bool render_bitset() {
    std::uint32_t bit_count = 0;
    std::string_view bytes;
    if (!read_varuint32(bit_count)) return false;
    if (!in_.try_read_bytes((std::uint64_t{bit_count} + 7) / 8, bytes)) return fail_truncated_payload();
    scratch_.clear();
    for (auto index = bit_count; index > 0;) {
      --index;
      scratch_.push_back((bytes[index / 8] >> (index % 8) & 1) != 0 ? '1' : '0');
    }
    return writer_.write_string(scratch_.view());
  }

  bool read_varuint32(std::uint32_t& number) {
    return in_.try_read_varuint(number) || fail_payload("a varuint32 is cut off or too large");
  }
  bool consume_budget(std::size_t bytes) {
    if (bytes > output_budget_) return fail_payload("the output is out of proportion to the data");
    output_budget_ -= bytes;
    return true;
  }
  bool fail_truncated_payload() { return fail_payload("the data ends early"); }

  /// Always returns false. `cause` appears in the public `decode_error` field.
  [[gnu::cold]] bool fail_payload(std::string_view cause) {
    error_cause_ = cause;
    error_path_.clear();
    return false;
  }

  // The error path is built as the recursion unwinds, innermost segment first. Both overloads return false.
  [[gnu::cold]] bool prepend_path(const member& path_segment) {
    return prepend_path('.' + std::string{abi_->get_text(path_segment.label).substr(0, 64)});
  }
  [[gnu::cold]] bool prepend_path(const std::string& path_segment) {
    if (error_path_.size() < limits::type_name_bytes) error_path_.insert(0, path_segment);
    return false;
  }

  buffer& out_;
  Writer writer_;
  render_options options_;
  const compiled_abi* abi_ = nullptr;
  cursor in_{{}};
  std::size_t initial_output_budget_ = 0;
  std::size_t output_budget_ = 0;
  bool is_repaired_ = false;
  std::string_view error_cause_;
  std::string error_path_;
  buffer scratch_;
};

}  // namespace windlass::abi
