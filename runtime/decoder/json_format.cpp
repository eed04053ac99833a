#include "runtime/decoder/json_format.hpp"

#include "runtime/model/fork_event.hpp"

namespace windlass::decoder {
namespace {

using abi::put_bool;
using abi::put_decimal;
using abi::put_signed;

constexpr std::string_view id_key = R"(,"event_id":")";
constexpr std::size_t id_letter_offset = id_key.size() + 2 * sizeof(digest) + 1;
constexpr std::size_t id_block_bytes = 8;

// Upper bounds on the output of one call, which reserves capacity once and then writes without bounds checks.
constexpr std::size_t fixed_fields_bytes = 1024;
constexpr std::size_t list_item_bytes = 80;

template <class Value, class PutItem>
char* put_list(char* out, const ship::name_value_list<Value>& list, PutItem put_item) {
  *out++ = '[';
  for (std::uint32_t i = 0; i < list.size(); ++i)
    out = put_text(put_item(out, list.get_name(i), list.get_value(i)), ",");
  return put_text(list.size() > 0 ? out - 1 : out, "]");
}

}  // namespace

std::string_view get_fork_cause_name(model::fork_cause cause) {
  return cause == model::fork_cause::redis_restart ? "redis-restart" : cause == model::fork_cause::reset ? "reset" : "";
}

json_format::json_format(model::encoded_events& out, const digest& chain_id) : out_{out}, chain_id_{chain_id} {}

void json_format::begin_block(const model::block_position& position, std::optional<std::uint32_t> slot) {
  block_ = position;
  block_has_events_ = false;
  char* end = put_hex(put_text(common_fields_.text.data(), R"(,"chain_id":")"), get_digest_bytes(chain_id_));
  end = put_decimal(put_text(end, R"(","block_num":)"), position.num);
  end = put_text(end, R"(,"block_time":)");
  end = slot ? put_text(abi::put_block_timestamp(put_text(end, "\""), *slot), "\"") : put_text(end, "null");
  common_fields_.set_end(put_text(put_hex(put_text(end, R"(,"block_id":")"), get_digest_bytes(position.id)), "\""));

  end = put_hex(put_text(id_prefix_.text.data(), id_key), get_digest_bytes(chain_id_));
  end = put_decimal(put_text(end, ":?:"), position.num);
  id_prefix_.set_end(
      put_text(put_hex(put_text(end, ":"), get_digest_bytes(position.id).substr(0, id_block_bytes)), ":"));
}

void json_format::end_block(bool is_complete) {
  if (!is_complete || !block_has_events_) return;
  constexpr std::string_view last_event_suffix = R"(,"last_in_block":true})";
  out_.payloads.truncate(out_.payloads.size() - 1);
  out_.payloads.append(last_event_suffix);
  out_.entries.back().bytes += static_cast<std::uint32_t>(last_event_suffix.size() - 1);
}

inline char* json_format::begin_event(std::string_view prefix, std::size_t extra_bytes) {
  event_offset_ = out_.payloads.size();
  block_has_events_ = true;
  return common_fields_.copy_to(put_text(out_.payloads.reserve(fixed_fields_bytes + extra_bytes), prefix));
}

inline char* json_format::put_event_id(char* out, char kind_letter) const {
  char* const end = id_prefix_.copy_to(out);
  out[id_letter_offset] = kind_letter;
  return end;
}

inline void json_format::end_event(char* output, row_change change) {
  out_.payloads.commit(
      put_text(change == row_change::removed_and_recreated ? put_text(output, ":removed") : output, "\"}"));
  out_.entries.push_back({static_cast<std::uint32_t>(out_.payloads.size() - event_offset_), 1});
}

void json_format::begin_action(const ship::action& action) {
  char* output = begin_event(R"({"kind":"action")", list_item_bytes * action.authorization.size());
  output = put_name(put_text(output, R"(,"account":")"), action.account);
  output = put_name(put_text(output, R"(","name":")"), action.action_name);
  output = put_list(put_text(output, R"(","authorization":)"), action.authorization,
                    [](char* out, name actor, name permission) {
                      out = put_name(put_text(out, R"({"actor":")"), actor);
                      return put_text(put_name(put_text(out, R"(","permission":")"), permission), "\"}");
                    });
  out_.payloads.commit(put_text(output, R"(,"data":)"));
}

void json_format::end_action(const ship::action& action) {
  if (action.console.empty()) [[likely]] {
    out_.payloads.append(R"(,"console":"")");
  } else {
    out_.payloads.append(R"(,"console":)");
    append_json_string(out_.payloads, action.console);
  }
  fragment<32> sequence;
  sequence.set_end(put_decimal(sequence.text.data(), action.global_sequence));

  char* output = out_.payloads.reserve(fixed_fields_bytes +
                                       list_item_bytes * (action.ram_deltas.size() + action.auth_sequence.size()));
  output = put_hex(put_text(output, R"(,"transaction_id":")"), action.transaction_id);
  output = put_decimal(put_text(output, R"(","action_ordinal":)"), action.ordinal);
  output = put_decimal(put_text(output, R"(,"creator_action_ordinal":)"), action.creator_ordinal);
  output = sequence.copy_to(put_text(output, R"(,"global_sequence":")"));
  output = put_bool(put_text(output, R"(","context_free":)"), action.context_free);
  output = put_signed(put_text(output, R"(,"elapsed":)"), action.elapsed);
  output = put_list(put_text(output, R"(,"account_ram_deltas":)"), action.ram_deltas,
                    [](char* out, name account, std::int64_t delta) {
                      out = put_name(put_text(out, R"({"account":")"), account);
                      return put_text(put_signed(put_text(out, R"(","delta":)"), delta), "}");
                    });
  output = put_name(put_text(output, R"(,"receipt":{"receiver":")"), action.receiver);
  output = put_hex(put_text(output, R"(","actDigest":")"), action.act_digest);
  output = sequence.copy_to(put_text(output, R"(","globalSequence":")"));
  output = put_decimal(put_text(output, R"(","recvSequence":")"), action.recv_sequence);
  output = put_decimal(put_text(output, R"(","codeSequence":)"), action.code_sequence);
  output = put_decimal(put_text(output, R"(,"abiSequence":)"), action.abi_sequence);
  output = put_list(put_text(output, R"(,"authSequence":)"), action.auth_sequence,
                    [](char* out, name account, std::uint64_t number) {
                      out = put_name(put_text(out, R"({"account":")"), account);
                      return put_text(put_decimal(put_text(out, R"(","sequence":")"), number), "\"}");
                    });
  end_event(sequence.copy_to(put_event_id(put_text(output, "}"), 'a')));
}

void json_format::begin_row(const ship::contract_row& row) {
  char* output = begin_event(R"({"kind":"delta")", 0);
  output = put_name(put_text(output, R"(,"code":")"), row.code);
  output = put_name(put_text(output, R"(","scope":")"), row.scope);
  output = put_name(put_text(output, R"(","table":")"), row.table);
  output = put_decimal(put_text(output, R"(","primary_key":")"), row.primary_key);
  output = put_name(put_text(output, R"(","payer":")"), row.payer);
  out_.payloads.commit(put_text(output, R"(","value":)"));
}

void json_format::end_row(const ship::contract_row& row, row_change change) {
  char* output =
      put_bool(put_text(out_.payloads.reserve(fixed_fields_bytes), R"(,"present":)"), change == row_change::present);
  output = put_event_id(output, 'd');
  for (const auto part : {row.code, row.scope, row.table}) output = put_text(put_name(output, part), ":");
  end_event(put_decimal(output, row.primary_key), change);
}

void json_format::begin_native_row(std::string_view table) {
  char* output = put_text(put_text(begin_event(R"({"kind":"native-delta")", table.size()), R"(,"table":")"), table);
  out_.payloads.commit(put_text(output, R"(","data":)"));
}

void json_format::end_native_row(std::string_view table, std::string_view lookup_key, row_change change) {
  char* output = out_.payloads.reserve(fixed_fields_bytes + table.size() + 2 * lookup_key.size());
  output = put_text(put_text(output, R"(,"lookup_key":")"), lookup_key);
  output = put_bool(put_text(output, R"(","present":)"), change == row_change::present);
  end_event(put_text(put_text(put_text(put_event_id(output, 'n'), table), ":"), lookup_key), change);
}

void json_format::write_fork_event(model::fork_cause cause) {
  const auto event = model::format_fork_event(chain_id_, block_.num - 1, block_.id, get_fork_cause_name(cause));
  out_.payloads.append(event);
  out_.entries.push_back({static_cast<std::uint32_t>(event.size()), 1});
}

void json_format::write_block_event(const model::block_metadata& metadata, std::uint64_t event_count) {
  char* output = put_text(begin_event(R"({"kind":"block")", 0), R"(,"previous_id":)");
  output = metadata.previous_id
               ? put_text(put_hex(put_text(output, "\""), get_digest_bytes(*metadata.previous_id)), "\"")
               : put_text(output, "null");
  output = put_text(output, R"(,"producer":)");
  output = metadata.producer != name{} ? put_text(put_name(put_text(output, "\""), metadata.producer), "\"")
                                       : put_text(output, "null");
  output = put_decimal(put_text(output, R"(,"last_irreversible":)"), metadata.node_irreversible);
  output = put_decimal(put_text(output, R"(,"event_count":)"), event_count);
  end_event(put_event_id(output, 'b') - 1);  // The event id ends with the block id, so the trailing colon is dropped.
}

}  // namespace windlass::decoder
