#include "runtime/ship/traces.hpp"

#include <algorithm>

#include "runtime/abi/keys.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::ship {
namespace {

constexpr std::uint8_t status_executed = 0;

template <class Value>
void read_list(cursor& in, name_value_list<Value>& list) {
  list.bytes = in.read_bytes(std::uint64_t{in.read_varuint32()} * list.item_bytes);
}

void skip_error_fields(cursor& in) {
  if (in.read_bool()) in.read_prefixed_bytes();  // except
  if (in.read_bool()) in.read_bytes(8);          // error_code
}

void skip_partial_transaction(cursor& in) {
  read_version(in, "partial_transaction");
  in.read_bytes(10);    // expiration, ref_block_num, ref_block_prefix
  in.read_varuint32();  // max_net_usage_words
  in.read_bytes(1);     // max_cpu_usage_ms
  in.read_varuint32();  // delay_sec
  for (auto extension_count = in.read_varuint32(); extension_count > 0; --extension_count) {
    in.read_bytes(2);          // type
    in.read_prefixed_bytes();  // data
  }
  abi::packed_key signature;
  for (auto signature_count = in.read_varuint32(); signature_count > 0; --signature_count)
    if (!abi::try_read_key(in, abi::key_kind::signature, signature))
      throw_malformed("a signature is truncated or has an unknown curve");
  for (auto context_free_data_count = in.read_varuint32(); context_free_data_count > 0; --context_free_data_count)
    in.read_prefixed_bytes();
}

}  // namespace

void throw_unknown_version(std::string_view type, std::uint32_t version) {
  throw operation_error{error_kind::unsupported_protocol,
                        "the node sent version {} of {}, which this version of windlass does not support", version,
                        type};
}

std::optional<abi_change> parse_abi_change(const action& trace) {
  constexpr auto system_account = "eosio"_n;
  constexpr auto setabi = "setabi"_n;
  if (trace.action_name != setabi || trace.account != system_account || trace.receiver != system_account)
    return std::nullopt;
  cursor in{trace.data};
  abi_change change;
  return in.try_read(change.account) && in.try_read_prefixed_bytes(change.packed) ? std::optional{change}
                                                                                  : std::nullopt;
}

void trace_reader::open(std::string_view traces) {
  in_ = cursor{traces};
  remaining_transaction_count_ = traces.empty() ? 0 : in_.read_varuint32();
}

std::span<const action* const> trace_reader::read_next_transaction() {
  sorted_actions_.clear();
  for (; remaining_transaction_count_ > 0 && sorted_actions_.empty(); --remaining_transaction_count_) {
    action_count_ = 0;
    // Actions that ran before a failure keep their receipts, so only the status shows whether they took effect.
    if (!read_transaction(0)) continue;
    for (std::size_t i = 0; i < action_count_; ++i) sorted_actions_.push_back(&actions_[i]);
  }
  std::ranges::sort(sorted_actions_, {}, &action::global_sequence);  // The node sends them in scheduling order.
  return sorted_actions_;
}

bool trace_reader::read_transaction(std::size_t depth) {
  if (depth == limits::nesting_depth) throw_malformed("failed transactions are nested too deeply");
  read_version(in_, "transaction_trace");
  const auto id = in_.read_bytes(32);
  const auto status = in_.read<std::uint8_t>();
  in_.read_bytes(4);     // cpu_usage_us
  in_.read_varuint32();  // net_usage_words
  in_.read_bytes(17);    // elapsed, net_usage, scheduled
  for (auto count = in_.read_varuint32(); count > 0; --count) {
    if (action_count_ == actions_.size()) actions_.emplace_back();
    actions_[action_count_].transaction_id = id;
    if (read_action(actions_[action_count_]) && depth == 0) ++action_count_;
  }
  if (in_.read_bool()) in_.read_bytes(16);  // account_ram_delta
  skip_error_fields(in_);
  if (in_.read_bool()) read_transaction(depth + 1);  // failed_dtrx_trace
  if (in_.read_bool()) skip_partial_transaction(in_);
  return status == status_executed;
}

bool trace_reader::read_action(action& trace) {
  auto in = in_;  // A local cursor stays in registers.
  const auto version = read_version(in, "action_trace", 1);
  trace.ordinal = in.read_varuint32();
  trace.creator_ordinal = in.read_varuint32();
  const bool has_receipt = in.read_bool();
  if (has_receipt) {
    read_version(in, "action_receipt");
    in.read<name>();  // The receiver, which is repeated after the receipt.
    trace.act_digest = in.read_bytes(32);
    trace.global_sequence = in.read<std::uint64_t>();
    trace.recv_sequence = in.read<std::uint64_t>();
    read_list(in, trace.auth_sequence);
    trace.code_sequence = in.read_varuint32();
    trace.abi_sequence = in.read_varuint32();
  }
  trace.receiver = in.read<name>();
  trace.account = in.read<name>();
  trace.action_name = in.read<name>();
  read_list(in, trace.authorization);
  trace.data = in.read_prefixed_bytes();
  trace.context_free = in.read_bool();
  trace.elapsed = in.read<std::int64_t>();
  trace.console = in.read_prefixed_bytes();
  read_list(in, trace.ram_deltas);
  skip_error_fields(in);
  trace.return_value = version >= 1 ? in.read_prefixed_bytes() : std::string_view{};
  in_ = in;
  return has_receipt;
}

}  // namespace windlass::ship
