#include "runtime/ship/protocol.hpp"

#include <algorithm>

#include "runtime/abi/abi_json.hpp"
#include "runtime/abi/value_format.hpp"
#include "runtime/base/cursor.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace windlass::ship {
namespace {

using text_pair = std::pair<std::string_view, std::string_view>;

#define WINDLASS_ACTION_TRACE \
  "varuint32 varuint32 action_receipt? name action bool int64 string account_delta[] string? uint64?"

/// The types of each struct's fields, or a variant's cases. A variant may have more cases after these.
constexpr auto known_layouts = std::to_array<text_pair>({
    {"request", "get_status_request_v0 get_blocks_request_v0 get_blocks_ack_request_v0"},
    {"result", "get_status_result_v0 get_blocks_result_v0"},
    {"block_position", "uint32 checksum256"},
    {"get_blocks_request_v0", "uint32 uint32 uint32 block_position[] bool bool bool bool"},
    {"get_blocks_result_v0", "block_position block_position block_position? block_position? bytes? bytes? bytes?"},
    {"transaction_trace", "transaction_trace_v0"},
    {"transaction_trace_v0",
     "checksum256 uint8 uint32 varuint32 int64 uint64 bool action_trace[] account_delta? string? "
     "uint64? transaction_trace? partial_transaction?"},
    {"partial_transaction_v0",
     "time_point_sec uint16 uint32 varuint32 uint8 varuint32 extension[] signature[] bytes[]"},
    {"action_trace", "action_trace_v0"},
    {"action_trace_v0", WINDLASS_ACTION_TRACE},
    {"action_receipt_v0", "name checksum256 uint64 uint64 account_auth_sequence[] varuint32 varuint32"},
    {"action", "name name permission_level[] bytes"},
    {"table_delta", "table_delta_v0"},
    {"table_delta_v0", "string row[]"},
    {"row", "bool bytes"},
    {"account_v0", "name block_timestamp_type bytes"},
    {"contract_row_v0", "name name name uint64 name bytes"},
});
constexpr text_pair optional_layout{"action_trace_v1", WINDLASS_ACTION_TRACE " bytes"};

constexpr std::string_view row_key = "code scope table primary_key";

/// The fields of each table's `lookup_key`. A table without key fields has one row.
constexpr auto lookup_fields = std::to_array<text_pair>({
    {"account", "name"},
    {"account_metadata", "name"},
    {"code", "code_hash"},
    {"contract_table", "code scope table"},
    {"contract_index64", row_key},
    {"contract_index128", row_key},
    {"contract_index256", row_key},
    {"contract_index_double", row_key},
    {"contract_index_long_double", row_key},
    {"global_property", ""},
    {"generated_transaction", "sender sender_id"},
    {"protocol_state", ""},
    {"permission", "owner name"},
    {"permission_link", "account code message_type"},
    {"resource_limits", "owner"},
    {"resource_usage", "owner"},
    {"resource_limits_state", ""},
    {"resource_limits_config", ""},
});

[[noreturn]] void throw_unsupported_protocol(std::string_view difference) {
  throw operation_error{error_kind::unsupported_protocol,
                        "the node's State History protocol does not match EOSIO 2.0, Leap or Spring: {}", difference};
}

template <class Item>
const Item* find_by_label(const std::vector<Item>& items, std::string_view label) {
  const auto found = std::ranges::find(items, label, &Item::label);
  return found == items.end() ? nullptr : &*found;
}

void check_layout(const abi::definition& handshake, const text_pair& layout) {
  const auto expected = split_text(layout.second, ' ');
  if (const auto* variant = find_by_label(handshake.variants, layout.first))
    if (std::ranges::mismatch(expected, variant->cases).in1 == expected.end()) return;
  if (const auto* structure = find_by_label(handshake.structs, layout.first))
    if (structure->base.empty() &&
        std::ranges::equal(expected, structure->fields, {}, {}, &abi::definition::typed_name::type))
      return;
  throw_unsupported_protocol(fmt::format("type {} has an unexpected layout", layout.first));
}

abi::definition parse_handshake(const std::string& packed) {
  auto handshake = abi::unpack_definition(packed);
  if (!handshake) throw_unsupported_protocol("the handshake has an unknown ABI version");
  for (const auto& layout : known_layouts) check_layout(*handshake, layout);
  if (find_by_label(handshake->structs, optional_layout.first) != nullptr) check_layout(*handshake, optional_layout);

  // A table's type is the variant with the same name. That name is too long for an Antelope name, so each variant is
  // bound by its index.
  handshake->tables.clear();
  for (const auto& variant : handshake->variants)
    handshake->tables.push_back({name{handshake->tables.size()}, variant.label});
  return *handshake;
}

std::string pack_handshake(std::string_view json) {
  std::string packed;
  if (const auto result = try_invoke([&] { packed = abi::pack_json(json); }); !result)
    throw_unsupported_protocol("the handshake is " + result.error().message);
  return packed;
}

std::size_t get_fixed_size(abi::type_kind kind) {
  switch (kind) {
    case abi::type_kind::uint8: return 1;
    case abi::type_kind::name:
    case abi::type_kind::uint64: return 8;
    case abi::type_kind::uint128: return 16;
    case abi::type_kind::checksum256: return 32;
    default: return 0;
  }
}

row_layout make_row_layout(const abi::compiled_abi& types, std::string_view table, const abi::type& row) {
  row_layout layout{.row_type = &row};
  const auto* const lookup_entry = std::ranges::find(lookup_fields, table, &text_pair::first);
  if (lookup_entry == lookup_fields.end() || lookup_entry->second.empty()) return layout;
  const auto expected_fields = split_text(lookup_entry->second, ' ');
  for (const auto& field : types.get_members(row)) {
    const auto kind = types.get_type(field.type_index).kind;
    if (get_fixed_size(kind) == 0 || row.inner_type_index != abi::no_type) break;
    if (types.get_text(field.label) == expected_fields[layout.key_fields.size()]) {
      layout.key_fields.push_back(kind);
      layout.key_size += get_fixed_size(kind);
      if (layout.key_fields.size() == expected_fields.size()) return layout;
    } else if (layout.key_fields.empty()) {
      layout.key_offset += get_fixed_size(kind);
    } else {
      break;
    }
  }
  throw_unsupported_protocol(fmt::format("table {} has unexpected key fields", table));
}

}  // namespace

protocol::protocol(std::string_view handshake) : protocol{parse_handshake(pack_handshake(handshake))} {}

protocol::protocol(const abi::definition& handshake) : abi_{handshake} {
  for (const auto& table : handshake.tables) {
    auto& versions = layouts_by_table_[std::string{table.type}];
    for (const auto& version : abi_.get_members(*abi_.find_table_type(table.key)))
      versions.push_back(make_row_layout(abi_, table.type, abi_.get_type(version.type_index)));
  }
}

std::span<const row_layout> protocol::get_row_layouts(std::string_view table) const {
  const auto found = layouts_by_table_.find(table);
  return found == layouts_by_table_.end() ? std::span<const row_layout>{} : found->second;
}

void append_lookup_key(std::string& out, std::string_view table, const row_layout& layout, std::string_view key) {
  if (layout.key_fields.empty()) out += table == "global_property" ? "global" : table;
  cursor in{key};
  for (const auto kind : layout.key_fields) {
    std::array<char, 2 * abi::formatted_chars_max> text;  // NOLINT(*-member-init): set before use.
    char* end = text.data();
    switch (kind) {
      case abi::type_kind::name: end = put_name(end, in.read<name>()); break;
      case abi::type_kind::uint8: end = abi::put_decimal(end, in.read<std::uint8_t>()); break;
      case abi::type_kind::uint64: end = abi::put_decimal(end, in.read<std::uint64_t>()); break;
      case abi::type_kind::uint128: end = abi::put_uint128(end, in.read<abi::uint128>()); break;
      default: end = put_hex(end, in.read_bytes(get_fixed_size(kind)));
    }
    if (in.get_remaining_size() > 0) *end++ = ':';
    out.append(text.data(), static_cast<std::size_t>(end - text.data()));
  }
}

std::span<const std::string_view> get_native_table_names() {
  static constexpr auto table_names = [] {
    std::array<std::string_view, lookup_fields.size()> result{};
    std::ranges::transform(lookup_fields, result.begin(), &text_pair::first);
    return result;
  }();
  return table_names;
}

}  // namespace windlass::ship
