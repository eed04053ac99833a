#include "tests/fuzz/targets.hpp"

#include "runtime/abi/abi_json.hpp"
#include "runtime/api/client_message.hpp"
#include "runtime/api/protocol.hpp"
#include "runtime/base/log.hpp"
#include "runtime/client/event_scanner.hpp"
#include "runtime/client/filters.hpp"
#include "runtime/decoder/msgpack_entry.hpp"
#include "runtime/replay/capture.hpp"
#include "tests/fuzz/seeds.hpp"
#include "tests/support/blocks.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/process.hpp"

namespace windlass::fuzz {
namespace {

using test::require;

/// Returns false if `operation` rejects its input with an `operation_error`. Other exceptions propagate as failures.
template <class Operation>
bool try_parse(Operation operation) {
  log::configure({.threshold = log::level::error});
  try {
    operation();
    return true;
  } catch (const operation_error& error) {
    require(error.kind != error_kind::internal, "a rejection is not an internal error", error.message);
    return false;
  }
}

const test::dual_format_decoder& get_decoders(unsigned options) {
  static std::map<unsigned, test::dual_format_decoder> decoders_by_options;
  options &= with_block_events | with_filter;
  if (const auto found = decoders_by_options.find(options); found != decoders_by_options.end()) return found->second;
  model::publish_policy policy{.includes_block_events = (options & with_block_events) != 0};
  if ((options & with_filter) != 0) {
    policy.exclude = {{.contract = {"eosio"}}, {.actor = {"b*"}}};
    policy.native_tables = {{"permission*"}};
  }
  if (policy.includes_block_events)
    policy.number_format = model::number_format::wharfkit;  // Covers both number formats.
  return decoders_by_options
      .try_emplace(options, model::decoder_settings{.handshake = test::get_handshake(), .policy = policy})
      .first->second;
}

/// `input` is a byte of `result_option` bits, then length-prefixed blocks results. The last may be truncated.
void check_results(std::string_view input) {
  cursor in{input};
  std::uint8_t options = 0;
  if (!in.try_read(options)) return;
  // In the seeds, block 1 contains the state snapshot.
  test::result_decoder block_reader{get_decoders(options),
                                    {.deltas = {(options & with_state_snapshot) != 0 ? 1U : 0U}}};
  const std::size_t max_read_bytes = (options & with_short_reads) != 0 ? 7 : SIZE_MAX;
  try_parse([&] {
    while (in.get_remaining_size() > 0) {
      const std::size_t size = in.read_varuint32();
      const auto source = ship::make_memory_source(in.read_bytes(std::min(size, in.get_remaining_size())));
      ship::message_reader result{
          [&](char* out, std::size_t count) { return source(out, std::min(count, max_read_bytes)); }};
      block_reader.process_result(result);
    }
  });
}

/// Decodes `payload` as action data, a return value and a row, for a contract that sets `abi` in the same block.
void check_payload_with_abi(const std::string& abi, std::string_view payload, name action, name table) {
  constexpr auto contract = "contract"_n;
  const std::string bytes{payload};
  const test::action_spec call{.account = contract,
                               .action_name = action,
                               .data = bytes,
                               .actor = contract,
                               .console = bytes,
                               .return_value = bytes};
  const test::block_content content{.transactions = {{{test::make_setabi_action(contract, abi), call}}},
                                    .rows = {{.code = contract, .table = table, .key = 1, .value = bytes}},
                                    .accounts = {{contract, abi}}};
  const auto block = test::make_model_block(content);
  model::abi_catalogs catalogs;
  catalogs.observed.is_complete = true;
  abi::abi_cache cache;
  const auto encoded = get_decoders(with_filter).decode({&block, 1}, catalogs, cache).encoded;
  require(!encoded.failure && encoded.entries.size() == 2, "no payload stops the stream",
          encoded.failure ? encoded.failure->message : "");
  // Per input byte, a value and its raw copy use at most 10 bytes, and the console text at most 6.
  const auto max_value_bytes =
      limits::payload_output_base_bytes + (limits::payload_output_per_input_byte + 16) * bytes.size();
  require(encoded.payloads.size() <= 3 * max_value_bytes + 4 * limits::kib, "output is bounded",
          encoded.payloads.view());
}

/// `input` is a packed ABI. The payloads are a part of `input` and a run of zeros.
void check_abi(std::string_view input) {
  if (const auto json = abi::to_json(input)) {
    require(test::is_json(*json), "an ABI converts to valid JSON", *json);
    try_parse([&] { abi::pack_json(*json); });
  }
  const auto parts = abi::unpack_definition(input);
  if (!parts) return;
  require(abi::compiled_abi{*parts}.get_memory_bytes() <= limits::kib + 128 * input.size(),
          "the size of a compiled ABI is bounded by its packed size");
  const auto get_last_key = [](const auto& bindings) { return bindings.empty() ? name{} : bindings.back().key; };
  for (const auto& payload : {std::string(64, '\0'), std::string{input.substr(input.size() / 2, 256)}})
    check_payload_with_abi(std::string{input}, payload, get_last_key(parts->actions), get_last_key(parts->tables));
}

/// `input` is a schema for `make_abi`, a newline, and the payload. Mutating text keeps far more ABIs valid than
/// mutating length-prefixed bytes does.
void check_payload(std::string_view input) {
  const auto newline = input.find('\n');
  if (newline != std::string_view::npos)
    check_payload_with_abi(test::make_abi(input.substr(0, newline)), input.substr(newline + 1), "note"_n, "items"_n);
}

/// `input` is a capture. zlib reads uncompressed data unchanged, so mutations reach the frames and the handshake.
void check_capture(std::string_view input) {
  static const test::temporary_directory files;
  try_parse([&] {
    replay::capture_reader capture{files.write_file("input.ship.gz", input)};
    const test::dual_format_decoder decoders{{.handshake = capture.get_handshake()}};
    test::result_decoder block_reader{decoders, capture.get_status()};
    while (auto* const result = capture.read_next_result()) block_reader.process_result(*result);
  });
}

void scan_event(std::string_view event) {
  static client::event_scanner scanner;
  scanner.scan_header(event);
  scanner.has_data_fields(event, {{"from", std::string{"alice"}}, {"memo", nullptr}, {"id", true}});
  scanner.read_field(event, "/data/quantity");
  scanner.read_field(event, "/authorization/0");
}

/// `input` is a stream entry, which is parsed both as JSON and as msgpack.
void check_entry(std::string_view input) {
  try_parse([&] { scan_event(input); });
  model::encoded_events out;
  if (!try_parse([&] { decoder::expand_msgpack_entry(input, out); }))
    require(out.payloads.size() == 0 && out.entries.empty(), "a rejected entry produces no output");
  out.for_each_payload([](std::string_view event) {
    require(test::is_json(event), "an event is valid JSON", event);
    try_parse([&] { scan_event(event); });
  });
}

/// Returns false if `parse` rejects its input. Any other exception propagates as a failure.
bool try_parse_api_message(const std::function<void()>& parse) {
  try {
    parse();
    return true;
  } catch (const api::client_error& error) {
    require(error.code == api::error_code::invalid_message, "a rejection is invalid-message", error.message);
    require(error.message.size() <= limits::kib, "a rejection quotes a bounded part of the input", error.message);
    return false;
  }
}

/// `input` is a client's message to the WebSocket API, which is parsed as both of its types.
void check_api_message(std::string_view input) {
  const bool is_subscribe = try_parse_api_message([&] {
    int authorization_count = 0;
    const auto request = api::parse_subscribe_message(input, [&](std::string_view) { ++authorization_count; });
    require(authorization_count == 1, "an accepted message has been authorized");
    require(std::max(request.job.size(), request.options.subscription_id.size()) <= api::max_identifier_bytes &&
                request.options.filters.size() <= limits::api_filters,
            "an accepted message is within the limits");
    for (const auto& event_filter : request.options.filters) client::validate_filter(event_filter);
  });
  const bool is_ack = try_parse_api_message([&] { api::parse_ack_message(input); });
  require(!is_subscribe || !is_ack, "a message has one type");
}

}  // namespace

std::span<const target> get_targets() {
  static constexpr std::array all_targets{target{"results", check_results, make_result_seeds},
                                          target{"abis", check_abi, make_abi_seeds},
                                          target{"payloads", check_payload, make_payload_seeds},
                                          target{"captures", check_capture, make_capture_seeds},
                                          target{"entries", check_entry, make_entry_seeds},
                                          target{"messages", check_api_message, make_api_message_seeds}};
  return all_targets;
}

}  // namespace windlass::fuzz
