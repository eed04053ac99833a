#include "runtime/ship/block_slot.hpp"

#include "runtime/ship/deltas.hpp"
#include "runtime/ship/traces.hpp"

namespace windlass::ship {
namespace {

/// The data of `onblock` is the previous block's header, which begins with its slot.
std::optional<std::uint32_t> find_previous_slot(std::string_view traces) {
  trace_reader transactions;
  transactions.open(traces);
  const auto actions = transactions.read_next_transaction();
  if (actions.empty() || actions[0]->account != "eosio"_n || actions[0]->action_name != "onblock"_n)
    return std::nullopt;
  std::uint32_t slot = 0;
  return cursor{actions[0]->data}.try_read(slot) ? std::optional{slot} : std::nullopt;
}

/// Returns `net_usage.last_ordinal` of eosio's `resource_usage` row.
std::optional<std::uint32_t> find_billed_slot(std::string_view deltas) {
  cursor in{deltas};
  for (auto table_count = deltas.empty() ? 0 : in.read_varuint32(); table_count > 0; --table_count) {
    const auto header = read_table_header(in);
    for (auto row_count = header.row_count; row_count > 0; --row_count) {
      cursor usage{read_row(in).bytes};
      if (header.table_name != "resource_usage") continue;
      read_version(usage, header.table_name);
      if (usage.read<name>() != "eosio"_n) continue;
      read_version(usage, "usage_accumulator");
      return usage.read<std::uint32_t>();
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::uint32_t> find_block_slot(std::string_view traces, std::string_view deltas) {
  const auto previous_slot = find_previous_slot(traces);
  const auto billed_slot = find_billed_slot(deltas);
  return previous_slot && billed_slot > previous_slot ? billed_slot : std::nullopt;
}

}  // namespace windlass::ship
