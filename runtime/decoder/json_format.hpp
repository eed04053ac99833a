// Writes the fields around a payload as JSON, with one event per entry. `msgpack_format` has the same interface.
#pragma once

#include "runtime/abi/json_writer.hpp"
#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"
#include "runtime/ship/deltas.hpp"

namespace windlass::decoder {

/// How a row changed.
enum class row_change : std::uint8_t {
  removed,
  present,
  removed_and_recreated,  ///< Its key is created again in the same block, so its event id needs a suffix.
};

/// Between each `begin_` call and its `end_` call, the caller writes the payload and then its annotations.
class json_format {
 public:
  using writer = abi::json_writer;

  json_format(model::encoded_events& out, const digest& chain_id);

  void begin_block(const model::block_position& position, std::optional<std::uint32_t> slot);
  void end_block(bool is_complete);

  void begin_action(const ship::action& action);
  void end_action(const ship::action& action);
  void begin_row(const ship::contract_row& row);
  void end_row(const ship::contract_row& row, row_change change);
  void begin_native_row(std::string_view table);
  void end_native_row(std::string_view table, std::string_view lookup_key, row_change change);

  /// Annotations are additional keys of the event, such as `raw_hex`.
  static void begin_annotations() {}
  static void end_annotations(std::uint8_t /*count*/) {}

  void write_fork_event(model::fork_cause cause);
  void write_block_event(const model::block_metadata& metadata, std::uint64_t event_count);

 private:
  /// Text that every event of a block repeats.
  template <std::size_t Capacity>
  struct fragment {
    std::array<char, Capacity> text{};
    std::size_t size = 0;

    char* copy_to(char* out) const {
      std::memcpy(out, text.data(), Capacity);
      return out + size;
    }
    void set_end(const char* end) { size = static_cast<std::size_t>(end - text.data()); }
  };

  char* begin_event(std::string_view prefix, std::size_t extra_bytes);
  char* put_event_id(char* out, char kind_letter) const;
  void end_event(char* output, row_change change = row_change::present);

  model::encoded_events& out_;
  digest chain_id_;
  model::block_position block_;
  fragment<256> common_fields_;
  fragment<112> id_prefix_;
  std::size_t event_offset_ = 0;
  bool block_has_events_ = false;
};

/// Returns the `cause` field of a fork event, which is empty for a fork of the chain itself.
std::string_view get_fork_cause_name(model::fork_cause cause);

}  // namespace windlass::decoder
