#include "runtime/decoder/msgpack_format.hpp"

#include "runtime/base/limits.hpp"

namespace windlass::decoder {

void msgpack_format::begin_block(const model::block_position& position, std::optional<std::uint32_t> slot) {
  block_ = position;
  slot_ = slot;
}

void msgpack_format::open_entry() {
  entry_offset_ = out_.payloads.size();
  transaction_id_ = nullptr;
  writer_.begin_object(6);
  writer_.write_key("chain_id");
  writer_.write_bytes(get_digest_bytes(chain_id_));
  writer_.write_key("block_num");
  write(block_.num);
  writer_.write_key("block_id");
  writer_.write_bytes(get_digest_bytes(block_.id));
  writer_.write_key("block_time");
  if (slot_)
    writer_.write_formatted(abi::put_block_timestamp, *slot_);
  else
    writer_.write_null();
  writer_.write_key("events");
  writer_.begin_array(UINT16_MAX);  // `close_entry` overwrites the two bytes of the count.
  event_count_offset_ = out_.payloads.size() - 2;
}

void msgpack_format::close_entry(bool is_last_in_block) {
  if (entry_event_count_ == 0) return;
  out_.payloads.data()[event_count_offset_] = static_cast<char>(entry_event_count_ >> 8);
  out_.payloads.data()[event_count_offset_ + 1] = static_cast<char>(entry_event_count_);
  writer_.write_key("last_in_block");
  writer_.write_bool(is_last_in_block);
  out_.entries.push_back({static_cast<std::uint32_t>(out_.payloads.size() - entry_offset_), entry_event_count_});
  entry_event_count_ = 0;
}

inline void msgpack_format::begin_event(std::string_view kind_letter, std::uint32_t field_count) {
  if (entry_event_count_ == limits::msgpack_entry_events ||
      out_.payloads.size() - entry_offset_ >= limits::msgpack_entry_bytes)
    close_entry(false);
  if (entry_event_count_ == 0) open_entry();
  ++entry_event_count_;
  writer_.begin_array(1 + field_count);
  writer_.write_key(kind_letter);
}

template <class Value>
void msgpack_format::write(const ship::name_value_list<Value>& list) {
  writer_.begin_array(list.size());
  for (std::uint32_t i = 0; i < list.size(); ++i) {
    writer_.begin_array(2);
    write(list.get_name(i));
    write(list.get_value(i));
  }
}

[[gnu::flatten]] void msgpack_format::begin_action(const ship::action& action) {
  begin_event("a", 19);
  const bool is_same_transaction = transaction_id_ == action.transaction_id.data();
  transaction_id_ = action.transaction_id.data();
  if (is_same_transaction)
    writer_.write_null();
  else
    writer_.write_bytes({action.transaction_id.data(), sizeof(digest)});
  write(action.account);
  write(action.action_name);
  write(action.authorization);
  write(action.ordinal);
  write(action.creator_ordinal);
  write(action.global_sequence);
  writer_.write_bool(action.context_free);
  write(action.elapsed);
  writer_.write_string(action.console);
  write(action.ram_deltas);
  write(action.receiver);
  writer_.write_bytes({action.act_digest.data(), sizeof(digest)});
  write(action.recv_sequence);
  write(action.code_sequence);
  write(action.abi_sequence);
  write(action.auth_sequence);
}

[[gnu::flatten]] void msgpack_format::begin_row(const ship::contract_row& row) {
  begin_event("d", 8);
  write(row.code);
  write(row.scope);
  write(row.table);
  write(row.primary_key);
  write(row.payer);
}

void msgpack_format::end_row(const ship::contract_row& /*row*/, row_change change) {
  write(static_cast<std::uint32_t>(change));
}

void msgpack_format::begin_native_row(std::string_view table) {
  begin_event("n", 5);
  writer_.write_key(table);
}

void msgpack_format::end_native_row(std::string_view /*table*/, std::string_view lookup_key, row_change change) {
  writer_.write_key(lookup_key);
  write(static_cast<std::uint32_t>(change));
}

void msgpack_format::write_fork_event(model::fork_cause cause) {
  begin_event("f", 1);
  if (cause == model::fork_cause::chain)
    writer_.write_null();
  else
    writer_.write_key(get_fork_cause_name(cause));
  close_entry(false);  // This lets a subscription start directly after the fork event.
}

void msgpack_format::write_block_event(const model::block_metadata& metadata, std::uint64_t event_count) {
  begin_event("b", 4);
  if (metadata.previous_id)
    writer_.write_bytes(get_digest_bytes(*metadata.previous_id));
  else
    writer_.write_null();
  if (metadata.producer != name{})
    write(metadata.producer);
  else
    writer_.write_null();
  write(metadata.node_irreversible);
  write(event_count);
}

}  // namespace windlass::decoder
