// The changed rows of a block, table by table.
#pragma once

#include "runtime/ship/traces.hpp"

namespace windlass::ship {

inline constexpr std::string_view account_table = "account";
inline constexpr std::string_view contract_row_table = "contract_row";

struct table_header {
  std::string_view table_name;
  std::uint32_t row_count = 0;
};
inline constexpr std::size_t table_header_bytes_max = 256;
table_header read_table_header(cursor& in);

struct row {
  bool is_present = false;
  std::string_view bytes;  ///< A version, then the fields.
};

inline row read_row(cursor& in) {
  return {.is_present = in.read_bool(), .bytes = in.read_prefixed_bytes()};
}

struct contract_row {
  name code{};
  name scope{};
  name table{};
  std::uint64_t primary_key = 0;
  name payer{};
  std::string_view value;

  /// The size in bytes of the first four fields, which identify the row.
  static constexpr std::size_t key_size = 32;
};

inline contract_row read_contract_row(std::string_view bytes) {
  cursor in{bytes};
  read_version(in, contract_row_table);
  return {.code = in.read<name>(),
          .scope = in.read<name>(),
          .table = in.read<name>(),
          .primary_key = in.read<std::uint64_t>(),
          .payer = in.read<name>(),
          .value = in.read_prefixed_bytes()};
}

abi_change read_account_row(const row& account);

/// Returns the ABI of each changed account at the end of the block. The `account` table comes first, so a block without
/// it takes constant time.
std::vector<abi_change> find_abi_changes(std::string_view deltas);

}  // namespace windlass::ship
