// Writes the fields around a payload as MessagePack. One entry contains consecutive events of one block.
// docs/msgpack.md specifies the layout, and msgpack_entry.cpp reads it.
#pragma once

#include "runtime/abi/msgpack_writer.hpp"
#include "runtime/decoder/json_format.hpp"

namespace windlass::decoder {

class msgpack_format {
 public:
  using writer = abi::msgpack_writer;

  msgpack_format(model::encoded_events& out, const digest& chain_id)
      : out_{out}, writer_{out.payloads}, chain_id_{chain_id} {}

  void begin_block(const model::block_position& position, std::optional<std::uint32_t> slot);
  void end_block(bool is_complete) { close_entry(is_complete); }

  void begin_action(const ship::action& action);
  static void end_action(const ship::action& /*action*/) {}
  void begin_row(const ship::contract_row& row);
  void end_row(const ship::contract_row& row, row_change change);
  void begin_native_row(std::string_view table);
  void end_native_row(std::string_view table, std::string_view lookup_key, row_change change);

  void begin_annotations() {
    annotations_offset_ = out_.payloads.size();
    writer_.begin_object(0);
  }
  void end_annotations(std::uint8_t count) {
    out_.payloads.data()[annotations_offset_] = static_cast<char>(0x80U | count);  // The header of a fixmap.
  }

  void write_fork_event(model::fork_cause cause);
  void write_block_event(const model::block_metadata& metadata, std::uint64_t event_count);

 private:
  void begin_event(std::string_view kind_letter, std::uint32_t field_count);
  void open_entry();
  void close_entry(bool is_last_in_block);
  void write(name value) { writer_.write_formatted(put_name, value); }
  void write(std::uint64_t value) { writer_.write_integer(value); }
  void write(std::uint32_t value) { writer_.write_integer(std::uint64_t{value}); }
  void write(std::int64_t value) { writer_.write_integer(value); }
  template <class Value>
  void write(const ship::name_value_list<Value>& list);

  model::encoded_events& out_;
  writer writer_;
  digest chain_id_;
  model::block_position block_;
  std::optional<std::uint32_t> slot_;
  std::size_t entry_offset_ = 0;
  std::size_t event_count_offset_ = 0;
  std::size_t annotations_offset_ = 0;
  std::uint16_t entry_event_count_ = 0;
  const char* transaction_id_ = nullptr;
};

}  // namespace windlass::decoder
