#include "tests/support/decoding.hpp"

#include <simdjson.h>

#include "runtime/base/text.hpp"
#include "runtime/decoder/msgpack_entry.hpp"

namespace windlass::test {
namespace {

model::decoder_settings copy_with_format(model::decoder_settings settings, model::stream_format format) {
  settings.policy.format = format;
  return settings;
}

std::pair<std::string_view, std::string_view> split_once(std::string_view text, char separator) {
  const auto offset = std::min(text.find(separator), text.size());
  return {text.substr(0, offset), text.substr(std::min(offset + 1, text.size()))};
}

/// A list in a packed ABI. The items are buffered because their count precedes them.
struct abi_section {
  packer& add_item() {
    ++count;
    return items;
  }
  std::string str() const { return packer{}.write_varuint(count).write_bytes(items.str()).str(); }

  std::size_t count = 0;
  packer items;
};

}  // namespace

void require(bool condition, std::string_view invariant, std::string_view details) {
  if (!condition)
    throw std::logic_error{
        fmt::format("invariant violated: {}: {}", invariant, escape_unprintable(details.substr(0, 2000)))};
}

bool is_json(std::string_view text) {
  thread_local simdjson::dom::parser parser;
  return !text.empty() && parser.parse(text.data(), text.size()).error() == simdjson::SUCCESS;
}

std::string get_json_text(std::string_view json, std::string_view pointer) {
  thread_local simdjson::dom::parser parser;
  simdjson::dom::element element;
  if (parser.parse(json.data(), json.size()).at_pointer(pointer).get(element) != simdjson::SUCCESS) return "absent";
  return simdjson::to_string(element);
}

std::string join_json_fields(const std::vector<std::string>& events, std::string_view pointer) {
  std::string joined;
  for (const auto& event : events) {
    const auto field = get_json_text(event, pointer);
    if (&event != events.data()) joined += ' ';
    joined += field.starts_with('"') ? field.substr(1, field.size() - 2) : field;
  }
  return joined;
}

std::string decode_hex(std::string_view digits) {
  std::string compact{digits};
  std::erase(compact, ' ');
  return parse_hex(compact).value();
}

std::string repeat_text(std::size_t count, std::string_view text) {
  std::string repeated;
  for (std::size_t i = 0; i < count; ++i) repeated += text;
  return repeated;
}

replay::stored_block make_stored_block(const block_content& content, std::uint32_t block_num, std::uint64_t salt) {
  return pack_block(content, pack_block({}, {}, block_num - 1, 0, 0).position, block_num, salt, test_block_slot);
}

model::block make_model_block(const block_content& content, std::uint32_t block_num) {
  const auto stored = make_stored_block(content, block_num);
  model::block block{{.position = stored.position,
                      .previous_id = stored.previous->id,
                      .slot = test_block_slot,
                      .producer = "producer"_n}};
  block.traces.append(stored.parts[1].value_or(""));
  block.deltas.append(stored.parts[2].value_or(""));
  return block;
}

std::string pack_blocks_result(const replay::stored_block& block) {
  packer out;
  out.write_bytes(
      ship::pack_message(model::result_header{block.position, {}, block.position, block.previous}).substr(1));
  for (const auto& part : block.parts) {
    out.write_value(part.has_value());
    if (part) out.write_prefixed_bytes(*part);
  }
  return std::move(out).str();
}

dual_format_decoder::dual_format_decoder(model::decoder_settings settings)
    : json{copy_with_format(settings, model::stream_format::json)},
      msgpack{copy_with_format(std::move(settings), model::stream_format::msgpack)} {}

decoder::decode_result dual_format_decoder::decode(std::span<const model::block> blocks,
                                                   const model::abi_catalogs& catalogs, abi::abi_cache& cache) const {
  auto result = json.decode_blocks(blocks, catalogs, cache);
  if (!result.missing_abis.empty()) return result;
  const auto& json_events = result.encoded;
  const auto msgpack_events = msgpack.decode_blocks(blocks, catalogs, cache).encoded;
  require(json_events.is_consistent(blocks.size()) && msgpack_events.is_consistent(blocks.size()),
          "the encoded events match the block count of the batch");
  const auto get_message = [](const model::encoded_events& events) {
    return events.failure ? events.failure->message : "";
  };
  require(!json_events.failure || json_events.failure->kind != error_kind::internal,
          "a failure is not an internal error", get_message(json_events));
  require(get_message(json_events) == get_message(msgpack_events), "both formats fail with the same message",
          get_message(msgpack_events));
  json_events.for_each_payload(
      [](std::string_view event) { require(is_json(event), "an event is valid JSON", event); });

  model::encoded_events expanded;
  const auto expansion = try_invoke(
      [&] { msgpack_events.for_each_payload([&](auto entry) { decoder::expand_msgpack_entry(entry, expanded); }); });
  require(expansion.has_value(), "the msgpack entries can be expanded", expansion ? "" : expansion.error().message);
  require(expanded.payloads.view() == json_events.payloads.view(), "both formats contain the same events",
          json_events.payloads.view());
  return result;
}

block_decoder::block_decoder(model::decoder_settings settings) : decoders{std::move(settings)} {
  catalogs.observed.is_complete = true;
}

void block_decoder::install_abi(name account, std::string_view abi) {
  const auto blob = cache.add_abi(abi);
  const model::catalog_edit edit{account, model::known_abi{blob ? blob->hash : model::no_abi}};
  catalogs.observed = catalogs.observed.copy_with_edits({&edit, 1});
}

std::vector<std::string> block_decoder::decode(std::span<const model::block> blocks) {
  const auto result = decoders.decode(blocks, catalogs, cache);
  require(result.missing_abis.empty(), "no ABI is missing");
  if (result.encoded.failure) throw operation_error{*result.encoded.failure};
  counts += result.encoded.counts;
  std::vector<std::string> events;
  result.encoded.for_each_payload([&](std::string_view event) { events.emplace_back(event); });
  return events;
}

std::string block_decoder::decode_note_action(std::string_view abi, std::string payload) {
  install_abi("alpha"_n, abi);
  return decode_content({.transactions = {{{{"alpha"_n, "note"_n, std::move(payload)}}}}}).at(0);
}

void result_decoder::process_result(ship::message_reader& result) {
  const auto head = result.parse(ship::result_header_bytes_max, ship::read_result_header);
  if (!head.block) return;
  if (!sequencer_)
    sequencer_.emplace(
        model::start_position{.published_branch = {head.block->num}, .required_parts = model::required_parts::any},
        node_status_, model::range_options{}, decoders_.json.filter, cache_,
        [this](const model::batch& batch) { decode_batch(batch); });
  sequencer_->process_result(head, result);
  sequencer_->flush();
}

void result_decoder::decode_batch(const model::batch& batch) {
  model::abi_catalogs catalogs{.observed = batch.abis};
  auto result = decoders_.decode(batch.blocks, catalogs, cache_);
  if (!result.missing_abis.empty()) {
    catalogs.mark_unknown(result.missing_abis.accounts);
    result = decoders_.decode(batch.blocks, catalogs, cache_);
    require(result.missing_abis.empty(), "the decoder reports all missing ABIs in its first result");
  }
  result.encoded.for_each_payload([&](std::string_view event) { events.emplace_back(event); });
  counts += result.encoded.counts;
  if (result.encoded.failure) throw operation_error{*result.encoded.failure};
}

std::string make_abi(std::string_view schema) {
  abi_section aliases, structs, variants;
  for (const auto type : split_text(schema, ' ')) {
    if (type.ends_with('}')) {
      const auto [head, list] = split_once(type.substr(0, type.size() - 1), '{');
      abi_section fields;
      for (const auto field : split_text(list, ','))
        if (!field.empty())
          fields.add_item()
              .write_prefixed_bytes(split_once(field, ':').first)
              .write_prefixed_bytes(split_once(field, ':').second);
      structs.add_item()
          .write_prefixed_bytes(split_once(head, '<').first)
          .write_prefixed_bytes(split_once(head, '<').second)
          .write_bytes(fields.str());
    } else if (type.ends_with(')')) {
      const auto [label, list] = split_once(type.substr(0, type.size() - 1), '(');
      abi_section cases;
      for (const auto case_type : split_text(list, '|')) cases.add_item().write_prefixed_bytes(case_type);
      variants.add_item().write_prefixed_bytes(label).write_bytes(cases.str());
    } else {
      aliases.add_item()
          .write_prefixed_bytes(split_once(type, '=').first)
          .write_prefixed_bytes(split_once(type, '=').second);
    }
  }
  packer out;
  out.write_prefixed_bytes("eosio::abi/1.2").write_bytes(aliases.str()).write_bytes(structs.str());
  out.write_varuint(1).write_value("note"_n).write_prefixed_bytes("item").write_prefixed_bytes("");
  out.write_varuint(1)
      .write_value("items"_n)
      .write_prefixed_bytes("i64")
      .write_varuint(0)
      .write_varuint(0)
      .write_prefixed_bytes("item");
  out.write_varuint(0).write_varuint(0).write_varuint(0).write_bytes(variants.str());
  return out.write_varuint(1).write_value("note"_n).write_prefixed_bytes("item").str();
}

}  // namespace windlass::test
