#include "runtime/decoder/decoder.hpp"

#include "runtime/abi/renderer.hpp"
#include "runtime/decoder/msgpack_format.hpp"
#include "runtime/decoder/recreated_keys.hpp"
#include "runtime/decoder/transaction_budget.hpp"

namespace windlass::decoder {
namespace {

using abi::render_status;
using absence_reason = abi_resolution::absence_reason;

/// A payload, with the information that is needed to decode it or to report why it cannot be decoded.
struct payload {
  std::string_view bytes;
  abi_resolution abi;
  const abi::type* type = nullptr;
  std::string_view role;  ///< "action" or "table".
  name account{};
  name subject_name{};
};

std::string describe_missing_type(const payload& input) {
  const auto account = to_string(input.account);
  switch (input.abi.reason) {
    case absence_reason::none:
      return fmt::format("the ABI of {} has no {} {}", account, input.role, to_string(input.subject_name));
    case absence_reason::no_abi: return account + " has no ABI";
    case absence_reason::unreadable: return "the ABI of " + account + " is unreadable";
    default: return "the ABI of " + account + " is not known";
  }
}

template <class Format>
class block_encoder {
 public:
  block_encoder(const batch_decoder& decoder, abi_lookup& abis, model::encoded_events& out)
      : decoder_{decoder},
        abis_{abis},
        out_{out},
        format_{out, decoder.settings.chain_id},
        writer_{out.payloads},
        renderer_{out.payloads,
                  {.uses_typed_numbers = decoder.settings.policy.number_format == model::number_format::typed}} {}

  void encode_block(const model::block& block) {
    const auto& metadata = block.metadata;
    format_.begin_block(metadata.position, metadata.slot);
    abis_.begin_block(metadata.position.num);
    if (metadata.fork != model::fork_cause::none) {
      format_.write_fork_event(metadata.fork);
      count_event(model::event_kind::fork);
    }
    block_event_count_ = metadata.chunk ? metadata.chunk->preceding_event_count : 0;

    // A state snapshot has one set of ABIs, which is already in the catalog of its batch.
    encode_actions(block.traces.view(), !metadata.chunk);
    if (!metadata.chunk) abis_.begin_rows(ship::find_abi_changes(block.deltas.view()));
    encode_tables(block.deltas.view(), metadata.chunk ? metadata.chunk->first_row_index : 0);
    abis_.end_block();

    if (decoder_.settings.policy.includes_block_events && metadata.is_complete()) {
      format_.write_block_event(metadata, block_event_count_);
      count_event(model::event_kind::block);
    }
    format_.end_block(metadata.is_complete());
  }

 private:
  void encode_actions(std::string_view traces, bool applies_setabi) {
    traces_.open(traces);
    for (auto transaction = traces_.read_next_transaction(); !transaction.empty();
         transaction = traces_.read_next_transaction()) {
      for (const auto* trace : transaction) {
        if (decoder_.filter.matches(*trace)) encode_action(*trace);
        if (const auto change = ship::parse_abi_change(*trace); change && applies_setabi) abis_.apply_setabi(*change);
      }
      budget_.reset();
    }
  }

  void encode_action(const ship::action& action) {
    const auto abi = abis_.get_current_abi(action.account);
    format_.begin_action(action);
    write_payload({.bytes = action.data,
                   .abi = abi,
                   .type = abi.compiled ? abi.compiled->find_action_type(action.action_name) : nullptr,
                   .role = "action",
                   .account = action.account,
                   .subject_name = action.action_name});
    if (!action.return_value.empty()) write_return_value(action, abi);
    format_.end_annotations(annotation_count_);
    format_.end_action(action);
    count_event(model::event_kind::action);
  }

  void write_return_value(const ship::action& action, const abi_resolution& abi) {
    auto result = render_status::failed;
    if (const auto* type = abi.compiled ? abi.compiled->find_result_type(action.action_name) : nullptr) {
      const auto start_offset = out_.payloads.size();
      writer_.write_key("return_value");
      result = render_within_budget(action.account, *abi.compiled, *type, action.return_value);
      if (result == render_status::failed)
        out_.payloads.truncate(start_offset);
      else
        ++annotation_count_;
    }
    if (result != render_status::exact || abi.is_guessed)
      write_annotation_key("return_value_hex").write_bytes(action.return_value);
  }

  void encode_tables(std::string_view deltas, std::uint32_t first_row_index) {
    cursor in{deltas};
    for (auto table_count = deltas.empty() ? 0 : in.read_varuint32(); table_count > 0; --table_count) {
      const auto header = ship::read_table_header(in);
      has_recreated_keys_ = false;
      if (header.table_name == ship::contract_row_table)
        encode_contract_rows(in, header.row_count);
      else if (decoder_.filter.matches_native_table(header.table_name))
        encode_native_rows(in, header, first_row_index);
      else
        for (auto remaining_row_count = header.row_count; remaining_row_count > 0; --remaining_row_count)
          ship::read_row(in);
    }
  }

  void encode_contract_rows(cursor& in, std::uint32_t row_count) {
    const auto get_key = [](std::string_view bytes) { return bytes.substr(0, 1 + ship::contract_row::key_size); };
    while (row_count > 0) {
      --row_count;
      const auto delta_row = ship::read_row(in);
      const auto row = ship::read_contract_row(delta_row.bytes);
      if (!decoder_.filter.matches(row)) continue;
      const auto abi = delta_row.is_present ? abis_.get_current_abi(row.code) : abis_.get_block_start_abi(row.code);
      format_.begin_row(row);
      write_payload({.bytes = row.value,
                     .abi = abi,
                     .type = abi.compiled ? abi.compiled->find_table_type(row.table) : nullptr,
                     .role = "table",
                     .account = row.code,
                     .subject_name = row.table});
      format_.end_annotations(annotation_count_);
      budget_.reset();  // A row belongs to no transaction, and is not repeated.
      format_.end_row(row, classify_row_change(delta_row, in, row_count, get_key));
      count_event(model::event_kind::delta);
    }
  }

  void encode_native_rows(cursor& in, const ship::table_header& header, std::uint32_t first_row_index) {
    const auto layouts = decoder_.protocol.get_row_layouts(header.table_name);
    const auto find_layout = [&](std::string_view bytes) {
      const auto version = bytes.empty() ? UINT8_MAX : static_cast<std::uint8_t>(bytes[0]);
      return static_cast<std::size_t>(version) < layouts.size() ? &layouts[static_cast<std::size_t>(version)] : nullptr;
    };
    const auto get_key = [&](std::string_view bytes) {
      const auto* layout = find_layout(bytes);
      return layout ? bytes.substr(std::min(bytes.size(), 1 + layout->key_offset), layout->key_size) : bytes;
    };
    for (std::uint32_t index = 0; index < header.row_count; ++index) {
      const auto delta_row = ship::read_row(in);
      const auto* layout = find_layout(delta_row.bytes);
      format_.begin_native_row(header.table_name);
      const auto result =
          layout ? renderer_.render_payload(decoder_.protocol.get_abi(), *layout->row_type, delta_row.bytes.substr(1))
                 : render_status::failed;
      begin_annotations(result, delta_row.bytes, [&] {
        return layout ? renderer_.get_error_message() : "the handshake does not describe this row";
      });
      format_.end_annotations(annotation_count_);

      lookup_key_.clear();
      auto change = delta_row.is_present ? row_change::present : row_change::removed;
      if (result == render_status::failed) {
        lookup_key_ = '#' + std::to_string(first_row_index + index);
      } else {
        ship::append_lookup_key(lookup_key_, header.table_name, *layout, get_key(delta_row.bytes));
        change = classify_row_change(delta_row, in, header.row_count - index - 1, get_key);
      }
      format_.end_native_row(header.table_name, lookup_key_, change);
      count_event(model::event_kind::native_delta);
    }
  }

  /// `following_rows` reads the `remaining_row_count` rows that follow `delta_row` in the table.
  template <class KeyGetter>
  row_change classify_row_change(const ship::row& delta_row, cursor following_rows, std::uint32_t remaining_row_count,
                                 const KeyGetter& get_key) {
    if (delta_row.is_present) return row_change::present;
    if (!has_recreated_keys_) {
      has_recreated_keys_ = true;
      recreated_keys_.reset(std::min<std::size_t>(remaining_row_count, following_rows.get_remaining_size()));
      for (; remaining_row_count > 0; --remaining_row_count)
        if (const auto row = ship::read_row(following_rows); row.is_present) recreated_keys_.insert(get_key(row.bytes));
    }
    return recreated_keys_.contains(get_key(delta_row.bytes)) ? row_change::removed_and_recreated : row_change::removed;
  }

  void write_payload(const payload& input) {
    if (input.abi.reason == absence_reason::unknown && decoder_.settings.fails_on_unknown_abi)
      throw operation_error{
          error_kind::unknown_abi,
          "the ABI of {} is not known, and abiFallback is 'fail'. Run 'windlass abi scan' up to the start block, "
          "or set abiFallback: rpc-current with chain.url",
          to_string(input.account)};
    if (input.type == nullptr && input.bytes.empty()) {
      writer_.end_object(writer_.begin_object(0));
      begin_annotations(render_status::exact, {}, [] { return ""; });
      return;
    }
    auto result = input.type ? render_within_budget(input.account, *input.abi.compiled, *input.type, input.bytes)
                             : render_status::failed;
    if (input.abi.is_guessed && result == render_status::exact) result = render_status::inexact;
    begin_annotations(result, input.bytes,
                      [&] { return input.type ? renderer_.get_error_message() : describe_missing_type(input); });
    if (input.abi.is_guessed) write_annotation_key("abi_guessed").write_bool(true);
  }

  render_status render_within_budget(name contract, const abi::compiled_abi& compiled, const abi::type& type,
                                     std::string_view bytes) {
    const auto result = renderer_.render_payload(compiled, type, bytes, budget_.is_exhausted(contract));
    budget_.consume(contract, renderer_.get_consumed_budget());
    return result;
  }

  /// Adds `raw_hex` unless the decoded value represents every byte, so that no data is silently lost.
  template <class ErrorDescriber>
  void begin_annotations(render_status result, std::string_view bytes, const ErrorDescriber& describe_error) {
    ++out_.counts.decoded_payload_count;
    if (result == render_status::failed) writer_.end_object(writer_.begin_object(0));
    format_.begin_annotations();
    annotation_count_ = 0;
    if (result == render_status::exact) [[likely]]
      return;
    if (result == render_status::failed) {
      write_annotation_key("decode_error").write_string(describe_error());
      ++out_.counts.decode_error_count;
    }
    write_annotation_key("raw_hex").write_bytes(bytes);
  }

  typename Format::writer& write_annotation_key(std::string_view key) {
    ++annotation_count_;
    writer_.write_key(key);
    return writer_;
  }

  void count_event(model::event_kind kind) {
    ++out_.counts.published[std::to_underlying(kind)];
    ++block_event_count_;
  }

  const batch_decoder& decoder_;
  abi_lookup& abis_;
  model::encoded_events& out_;
  Format format_;
  typename Format::writer writer_;
  abi::renderer<typename Format::writer> renderer_;
  ship::trace_reader traces_;
  transaction_budget budget_;
  recreated_keys recreated_keys_;
  bool has_recreated_keys_ = false;
  std::string lookup_key_;
  std::uint64_t block_event_count_ = 0;
  std::uint8_t annotation_count_ = 0;
};

template <class Format>
void encode_blocks(const batch_decoder& decoder, std::span<const model::block> blocks, abi_lookup& abis,
                   model::encoded_events& out) {
  block_encoder<Format> encoder{decoder, abis, out};
  for (const auto& block : blocks) {
    const auto bytes_before = out.payloads.size();
    const auto counts_before = out.counts;
    if (const auto result = try_invoke([&] { encoder.encode_block(block); }); !result) {
      out.failure =
          operation_error{result.error().kind, "block {}: {}", block.metadata.position.num, result.error().message};
      out.payloads.truncate(bytes_before);
      out.entries.resize(out.block_ends.empty() ? 0 : out.block_ends.back());
      out.counts = counts_before;
      return;
    }
    out.block_ends.push_back(static_cast<std::uint32_t>(out.entries.size()));
  }
}

}  // namespace

decode_result batch_decoder::decode_blocks(std::span<const model::block> blocks, const model::abi_catalogs& catalogs,
                                           abi::abi_cache& cache) const {
  constexpr std::size_t typical_expansion_factor = 6;
  std::size_t input_bytes = 0;
  for (const auto& block : blocks) input_bytes += block.traces.size() + block.deltas.size();

  model::encoded_events out;
  out.payloads.reserve(typical_expansion_factor * input_bytes);
  abi_lookup abis{catalogs, cache};
  if (settings.policy.format == model::stream_format::json)
    encode_blocks<json_format>(*this, blocks, abis, out);
  else
    encode_blocks<msgpack_format>(*this, blocks, abis, out);
  if (!abis.get_missing_abis().empty()) return {.missing_abis = abis.get_missing_abis()};
  out.payloads.shrink_to_fit();
  return {.encoded = std::move(out)};
}

model::decode_job_result batch_decoder::decode_batch(const model::batch& batch, const model::abi_catalogs& catalogs,
                                                     abi::abi_cache& cache) const {
  auto result = decode_blocks(batch.blocks, catalogs, cache);
  return {.seq = batch.seq,
          .events = std::make_shared<const model::encoded_events>(std::move(result.encoded)),
          .missing_abis = std::move(result.missing_abis)};
}

}  // namespace windlass::decoder
