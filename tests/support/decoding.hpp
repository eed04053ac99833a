// Decodes State History results into events in the test process, in both stream formats.
#pragma once

#include "runtime/decoder/decoder.hpp"
#include "runtime/pipeline/block_sequencer.hpp"
#include "tests/support/blocks.hpp"

namespace windlass::test {

/// Throws a `std::logic_error` unless `condition` is true. Handlers of `operation_error` do not catch that type.
void require(bool condition, std::string_view invariant, std::string_view details = {});
bool is_json(std::string_view text);
/// Returns the JSON text at a `pointer` such as `/receipt/receiver`, or `absent` if there is none.
std::string get_json_text(std::string_view json, std::string_view pointer);
/// Returns the values at `pointer` in all `events`, separated by spaces. Strings are unquoted.
std::string join_json_fields(const std::vector<std::string>& events, std::string_view pointer);
/// Ignores spaces in `digits`.
std::string decode_hex(std::string_view digits);
std::string repeat_text(std::size_t count, std::string_view text);

/// The slot of every block that `make_stored_block` and `make_model_block` create: 2026-08-13T00:00:01.500.
inline constexpr std::uint32_t test_block_slot = 1'679'788'803;
replay::stored_block make_stored_block(const block_content& content, std::uint32_t block_num, std::uint64_t salt = 0);
model::block make_model_block(const block_content& content, std::uint32_t block_num = 100);
/// Returns a serialized blocks result without its leading variant index.
std::string pack_blocks_result(const replay::stored_block& block);

/// A JSON decoder and a msgpack decoder, whose outputs are compared.
class dual_format_decoder {
 public:
  explicit dual_format_decoder(model::decoder_settings settings);

  /// Returns the JSON result. Throws unless every event is valid JSON and the msgpack output expands to the same bytes.
  decoder::decode_result decode(std::span<const model::block> blocks, const model::abi_catalogs& catalogs,
                                abi::abi_cache& cache) const;

  const decoder::batch_decoder json, msgpack;
};

/// Decodes blocks of a chain on which an account initially has an ABI only if `install_abi` has set one.
class block_decoder {
 public:
  explicit block_decoder(model::decoder_settings settings = {.handshake = get_handshake()});

  void install_abi(name account, std::string_view abi);
  /// Returns the JSON events. Throws the error that would stop the pipeline.
  std::vector<std::string> decode(std::span<const model::block> blocks);
  std::vector<std::string> decode(const model::block& block) { return decode({&block, 1}); }
  std::vector<std::string> decode_content(const block_content& content) { return decode(make_model_block(content)); }
  /// Returns the event of the action `note` with `payload`, for a contract that has the ABI `abi`.
  std::string decode_note_action(std::string_view abi, std::string payload);

  dual_format_decoder decoders;
  model::abi_catalogs catalogs;
  abi::abi_cache cache{SIZE_MAX};
  model::event_counts counts;
};

/// Passes results to a decoder as the pipeline does. An account has an unknown ABI unless the results contain it.
class result_decoder {
 public:
  result_decoder(const dual_format_decoder& decoders, const model::node_status& node_status)
      : decoders_{decoders}, node_status_{node_status} {}

  /// Reads a blocks `result` that is positioned after its variant index. Throws the error that would stop the pipeline.
  void process_result(ship::message_reader& result);

  std::vector<std::string> events;
  model::event_counts counts;

 private:
  void decode_batch(const model::batch& batch);

  const dual_format_decoder& decoders_;
  model::node_status node_status_;
  abi::abi_cache cache_{SIZE_MAX};
  std::optional<pipeline::block_sequencer> sequencer_;
};

inline constexpr std::string_view built_in_types =
    "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 int128 uint128 varint32 varuint32 float32 float64 float128 "
    "time_point time_point_sec block_timestamp_type name bytes string checksum160 checksum256 checksum512 public_key "
    "signature symbol symbol_code asset extended_asset bitset";

/// Returns a packed ABI from a `schema` such as `item<base{id:uint64,tags:tag[]} tag=name either(tag|item)`, which
/// defines a struct with a base, an alias and a variant. The action `note`, its result and the table `items` have the
/// type `item`.
std::string make_abi(std::string_view schema);

}  // namespace windlass::test
