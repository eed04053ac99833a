#include "runtime/ship/deltas.hpp"

#include <algorithm>

namespace windlass::ship {

table_header read_table_header(cursor& in) {
  read_version(in, "table_delta");
  const table_header header{in.read_prefixed_bytes(), in.read_varuint32()};
  // The name is written to event ids and JSON without escaping.
  const auto is_allowed_char = [](char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  if (header.table_name.size() > table_header_bytes_max / 2 || !std::ranges::all_of(header.table_name, is_allowed_char))
    throw_malformed("the name of a native table is too long or contains invalid characters");
  return header;
}

abi_change read_account_row(const row& account) {
  cursor in{account.bytes};
  read_version(in, account_table);
  const auto owner = in.read<name>();
  in.read_bytes(4);  // creation_date
  return {owner, account.is_present ? in.read_prefixed_bytes() : std::string_view{}};
}

std::vector<abi_change> find_abi_changes(std::string_view deltas) {
  std::vector<abi_change> changes;
  cursor in{deltas};
  if (deltas.empty() || in.read_varuint32() == 0) return changes;
  const auto first_table = read_table_header(in);
  if (first_table.table_name != account_table) return changes;
  for (std::uint32_t i = 0; i < first_table.row_count; ++i) changes.push_back(read_account_row(read_row(in)));
  return changes;
}

}  // namespace windlass::ship
