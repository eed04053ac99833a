// An ABI compiled for rendering: every type name is resolved to an index, and every key is already quoted.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/abi/definition.hpp"

namespace windlass::abi {

enum class type_kind : std::uint8_t {
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  int128,
  uint128,
  varint32,
  varuint32,
  float32,
  float64,
  float128,
  time_point,
  time_point_sec,
  block_timestamp,
  name,
  bytes,
  string,
  checksum160,
  checksum256,
  checksum512,
  public_key,
  signature,
  symbol,
  symbol_code,
  asset,
  extended_asset,
  bitset,
  optional,
  extension,
  array,
  fixed_array,
  variant,
  structure,
  alias,    ///< Exists only during compilation.
  invalid,  ///< Fails only when a payload uses it, so that the other types remain usable.
};

inline constexpr std::uint32_t no_type = UINT32_MAX;

/// A range in the text section of a `compiled_abi`. At least `text_padding_bytes` readable bytes follow it.
struct text_ref {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};
inline constexpr std::size_t text_padding_bytes = 32;

struct type {
  type_kind kind = type_kind::invalid;
  std::uint32_t inner_type_index = no_type;  ///< The element type, or the nearest base that has fields.
  std::uint32_t first_member_index = 0;      ///< An index into the members section.
  std::uint32_t member_count = 0;            ///< Excludes the members of bases.
  std::uint32_t item_count = 0;              ///< The elements of a fixed array, or the fields including inherited ones.
  text_ref error_message;                    ///< Set if `kind` is `invalid`.
};

/// A field of a struct, or a case of a variant.
struct member {
  std::uint32_t type_index = no_type;
  text_ref label;
  text_ref json_prefix;  ///< `,"label":` for a field, and `["label",` for a case.
};

/// All data is stored in one image without pointers, so that it can be written to a file and mapped again.
class compiled_abi {
 public:
  /// Takes time and memory proportional to the size of `abi`, regardless of its content.
  explicit compiled_abi(const definition& abi);
  /// `image` points to the bytes that `get_image` returned in this process. They are not validated.
  explicit compiled_abi(std::shared_ptr<const void> image);
  /// Returns uninitialized memory with the alignment that an image needs.
  static std::shared_ptr<void> allocate_image(std::size_t bytes);

  /// These return null if the ABI does not list `key`.
  const type* find_action_type(name key) const { return find_root_type(actions_, key); }
  const type* find_result_type(name key) const { return find_root_type(results_, key); }
  const type* find_table_type(name key) const { return find_root_type(tables_, key); }

  const type& get_type(std::uint32_t index) const { return types_[index]; }
  std::span<const member> get_members(const type& parent) const {
    return {members_.data() + parent.first_member_index, parent.member_count};
  }
  std::string_view get_text(text_ref reference) const { return {text_.data() + reference.offset, reference.size}; }
  std::string_view get_image() const;
  std::size_t get_memory_bytes() const { return sizeof(compiled_abi) + get_image().size(); }

 private:
  class compiler;
  struct root_entry {
    name key;
    std::uint32_t type_index;
  };
  const type* find_root_type(std::span<const root_entry> roots, name key) const;

  std::shared_ptr<const void> image_;
  // The sections of the image, in order. Each is aligned, because none has a stricter alignment than the one before.
  std::span<const root_entry> actions_;  // Sorted by key, as are `results_` and `tables_`.
  std::span<const root_entry> results_;
  std::span<const root_entry> tables_;
  std::span<const type> types_;
  std::span<const member> members_;
  std::span<const char> text_;
};
using compiled_abi_ptr = std::shared_ptr<const compiled_abi>;

}  // namespace windlass::abi
