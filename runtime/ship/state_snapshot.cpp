#include "runtime/ship/state_snapshot.hpp"

#include "runtime/base/error.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::ship {

bool is_state_snapshot(const model::node_status& node, std::uint32_t block_num, message_reader& in) {
  if (block_num != node.deltas.begin) return false;
  // In a log that starts at genesis, Leap 4 and later store the snapshot as block 1, and older nodes as block 2.
  if (block_num <= 2) return true;

  cursor prefix{in.peek(limits::abi_bytes)};
  if (prefix.get_remaining_size() == 0 || prefix.read_varuint32() == 0) return false;
  const auto first_table = read_table_header(prefix);
  if (first_table.table_name != account_table) return false;
  // The content must be checked, because the trace log begins one block later both after a snapshot and after pruning.
  // These are the first two accounts of every chain, and eosio.null never changes, because no key can sign for it.
  return first_table.row_count >= 2 && read_account_row(read_row(prefix)).account == "eosio"_n &&
         read_account_row(read_row(prefix)).account == "eosio.null"_n;
}

table_header read_table_header(message_reader& in) {
  return in.parse(table_header_bytes_max, [](cursor& header) { return read_table_header(header); });
}

row read_row(message_reader& in) {
  const bool is_present = in.read_bool();
  const auto size = in.read_varuint();
  if (size > limits::state_row_bytes)
    throw operation_error{error_kind::malformed, "a row of {} bytes exceeds the limit of {}", size,
                          limits::state_row_bytes};
  return {.is_present = is_present, .bytes = in.read_bytes(size)};
}

}  // namespace windlass::ship
