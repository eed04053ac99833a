#include "runtime/decoder/msgpack_entry.hpp"

#include <msgpack.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "runtime/base/limits.hpp"
#include "runtime/base/time.hpp"
#include "runtime/decoder/json_format.hpp"

namespace windlass::decoder {
namespace {

using msgpack::object;
namespace kinds = msgpack::type;

void check_format(bool condition, std::string_view expected) {
  if (!condition) throw operation_error{error_kind::malformed, "expected {}", expected};
}

// NOLINTBEGIN(*-union-access): msgpack-c's objects are tagged unions, and each access follows a check of the tag.
std::string_view get_string(const object& value) {
  check_format(value.type == kinds::STR, "a string");
  return {value.via.str.ptr, value.via.str.size};
}

std::string_view get_binary_id(const object& value) {
  check_format(value.type == kinds::BIN && value.via.bin.size == sizeof(digest), "32 bytes");
  return {value.via.bin.ptr, value.via.bin.size};
}

std::span<const object> get_array_items(const object& value) {
  check_format(value.type == kinds::ARRAY, "an array");
  return {value.via.array.ptr, value.via.array.size};
}

std::span<const msgpack::object_kv> get_map_entries(const object& value) {
  check_format(value.type == kinds::MAP, "a map");
  return {value.via.map.ptr, value.via.map.size};
}

template <class T>
T get_scalar(const object& value) {
  if constexpr (std::is_same_v<T, name>) {
    const auto parsed = parse_name(get_string(value));
    check_format(parsed.has_value(), "a name");
    return parsed.value_or(name{});
  } else if constexpr (std::is_same_v<T, bool>) {
    check_format(value.type == kinds::BOOLEAN, "true or false");
    return value.via.boolean;
  } else if (value.type == kinds::NEGATIVE_INTEGER) {
    check_format(std::in_range<T>(value.via.i64), "an unsigned integer");
    return static_cast<T>(value.via.i64);
  } else {
    check_format(value.type == kinds::POSITIVE_INTEGER && std::in_range<T>(value.via.u64), "an integer in range");
    return static_cast<T>(value.via.u64);
  }
}

void write_value(abi::json_writer& writer, const object& value) {
  switch (value.type) {
    case kinds::NIL: return writer.write_null();
    case kinds::BOOLEAN: return writer.write_bool(value.via.boolean);
    case kinds::POSITIVE_INTEGER: return writer.write_integer(value.via.u64);
    case kinds::NEGATIVE_INTEGER: return writer.write_integer(value.via.i64);
    case kinds::FLOAT64:
      check_format(std::isfinite(value.via.f64), "a finite float");
      return writer.write_float(value.via.f64);
    case kinds::STR: return static_cast<void>(writer.write_string(get_string(value)));
    case kinds::BIN: return writer.write_bytes({value.via.bin.ptr, value.via.bin.size});
    case kinds::ARRAY:
      writer.begin_array(0);
      for (const auto& item : get_array_items(value)) {
        if (&item != value.via.array.ptr) writer.write_separator();
        write_value(writer, item);
      }
      return writer.end_array();
    default:
      const auto start = writer.begin_object(0);
      for (const auto& [key, item] : get_map_entries(value)) {
        writer.write_key(get_string(key));
        write_value(writer, item);
      }
      writer.end_object(start);
  }
}
// NOLINTEND(*-union-access)

/// Reads the fields of one event in order.
class field_reader {
 public:
  explicit field_reader(const object& event) : remaining_fields_{get_array_items(event)} {}

  const object& read_field() {
    check_format(!remaining_fields_.empty(), "more fields");
    const auto& field = remaining_fields_.front();
    remaining_fields_ = remaining_fields_.subspan(1);
    return field;
  }
  template <class T>
  void read(T& value) {
    value = get_scalar<T>(read_field());
  }
  template <class Value>
  void read(ship::name_value_list<Value>& list, buffer& storage) {
    storage.clear();
    for (const auto& item : get_array_items(read_field())) {
      field_reader pair{item};
      const std::array<std::uint64_t, 2> packed{static_cast<std::uint64_t>(get_scalar<name>(pair.read_field())),
                                                static_cast<std::uint64_t>(get_scalar<Value>(pair.read_field()))};
      storage.write(reinterpret_cast<const char*>(packed.data()), sizeof packed);
    }
    list.bytes = storage.view();
  }
  row_change read_row_change() {
    const auto code = get_scalar<std::uint8_t>(read_field());
    check_format(code <= static_cast<std::uint8_t>(row_change::removed_and_recreated), "a row change code");
    return static_cast<row_change>(code);
  }
  /// Reads a string that the JSON format writes without escaping.
  std::string_view read_unescaped_string() {
    const auto text = get_string(read_field());
    check_format(std::ranges::all_of(text, [](char c) { return c > '"' && c != '\\' && c < '\x7f'; }),
                 "a string that needs no JSON escaping");
    return text;
  }

 private:
  std::span<const object> remaining_fields_;
};

std::optional<std::uint32_t> parse_block_slot(const object& block_time) {
  if (block_time.is_nil()) return std::nullopt;
  const auto text = get_string(block_time);
  check_format(text.size() == std::string_view{"2026-08-13T00:00:01.500"}.size(), "a block time");
  const auto parse_field = [&](std::size_t offset, std::size_t size) {
    return parse_number<unsigned>(text.substr(offset, size)).value_or(0);
  };
  using namespace std::chrono;
  const auto timestamp =
      sys_days{year{static_cast<int>(parse_field(0, 4))} / month{parse_field(5, 2)} / day{parse_field(8, 2)}} +
      hours{parse_field(11, 2)} + minutes{parse_field(14, 2)} + seconds{parse_field(17, 2)} +
      milliseconds{parse_field(20, 3)};
  return static_cast<std::uint32_t>((timestamp.time_since_epoch().count() - slot_to_unix_ms(0)) / 500);
}

class entry_expander {
 public:
  entry_expander(const object& entry, model::encoded_events& out)
      : entry_{entry},
        writer_{out.payloads},
        format_{out, load_unaligned<digest>(get_binary_id(get_member("chain_id")).data())} {}

  void expand_entry() {
    metadata_.position = {get_scalar<std::uint32_t>(get_member("block_num")),
                          load_unaligned<digest>(get_binary_id(get_member("block_id")).data())};
    metadata_.slot = parse_block_slot(get_member("block_time"));
    format_.begin_block(metadata_.position, metadata_.slot);
    const auto events = get_array_items(get_member("events"));
    for (const auto& event : events) {
      field_reader fields{event};
      const auto kind = get_string(fields.read_field());
      if (kind == "a")
        expand_action(fields);
      else if (kind == "d")
        expand_contract_row(fields);
      else if (kind == "n")
        expand_native_row(fields);
      else if (kind == "b")
        expand_block_event(fields);
      else if (kind == "f" && events.size() == 1)
        expand_fork_event(fields);
      else
        check_format(false, "a known kind of event");
    }
    format_.end_block(get_scalar<bool>(get_member("last_in_block")));
  }

 private:
  const object& get_member(std::string_view key) const {
    const auto pairs = get_map_entries(entry_);
    const auto found =
        std::ranges::find(pairs, key, [](const msgpack::object_kv& pair) { return get_string(pair.key); });
    check_format(found != pairs.end(), key);
    return found->val;
  }

  void expand_payload(field_reader& fields) {
    write_value(writer_, fields.read_field());
    for (const auto& [key, annotation] : get_map_entries(fields.read_field())) {
      writer_.write_key(get_string(key));
      write_value(writer_, annotation);
    }
  }

  void expand_action(field_reader& fields) {
    if (const auto& id = fields.read_field(); !id.is_nil() || action_.transaction_id.empty())
      action_.transaction_id = get_binary_id(id);
    fields.read(action_.account);
    fields.read(action_.action_name);
    fields.read(action_.authorization, authorization_storage_);
    fields.read(action_.ordinal);
    fields.read(action_.creator_ordinal);
    fields.read(action_.global_sequence);
    fields.read(action_.context_free);
    fields.read(action_.elapsed);
    action_.console = get_string(fields.read_field());
    fields.read(action_.ram_deltas, ram_deltas_storage_);
    fields.read(action_.receiver);
    action_.act_digest = get_binary_id(fields.read_field());
    fields.read(action_.recv_sequence);
    fields.read(action_.code_sequence);
    fields.read(action_.abi_sequence);
    fields.read(action_.auth_sequence, auth_sequence_storage_);
    format_.begin_action(action_);
    expand_payload(fields);
    format_.end_action(action_);
  }

  void expand_contract_row(field_reader& fields) {
    ship::contract_row row;
    for (name* part : {&row.code, &row.scope, &row.table}) fields.read(*part);
    fields.read(row.primary_key);
    fields.read(row.payer);
    format_.begin_row(row);
    expand_payload(fields);
    format_.end_row(row, fields.read_row_change());
  }

  void expand_native_row(field_reader& fields) {
    const auto table = fields.read_unescaped_string();
    format_.begin_native_row(table);
    expand_payload(fields);
    const auto lookup_key = fields.read_unescaped_string();
    format_.end_native_row(table, lookup_key, fields.read_row_change());
  }

  void expand_block_event(field_reader& fields) {
    if (const auto& previous = fields.read_field(); !previous.is_nil())
      metadata_.previous_id = load_unaligned<digest>(get_binary_id(previous).data());
    if (const auto& producer = fields.read_field(); !producer.is_nil()) metadata_.producer = get_scalar<name>(producer);
    fields.read(metadata_.node_irreversible);
    format_.write_block_event(metadata_, get_scalar<std::uint64_t>(fields.read_field()));
  }

  void expand_fork_event(field_reader& fields) {
    const auto& cause = fields.read_field();
    if (cause.is_nil()) return format_.write_fork_event(model::fork_cause::chain);
    format_.write_fork_event(get_string(cause) == get_fork_cause_name(model::fork_cause::reset)
                                 ? model::fork_cause::reset
                                 : model::fork_cause::redis_restart);
  }

  const object& entry_;
  abi::json_writer writer_;
  json_format format_;
  model::block_metadata metadata_;
  ship::action action_;
  buffer authorization_storage_;
  buffer ram_deltas_storage_;
  buffer auth_sequence_storage_;
};

/// Checks that the input contains as many items as each count declares, because msgpack-c allocates memory for a count
/// before it reads the items.
struct structure_validator : msgpack::null_visitor {
  // NOLINTBEGIN(*-shadowing-base-method): that is how msgpack-c's visitors override.
  bool start_array(std::uint32_t /*count*/) {
    ++depth;
    return depth < 2 * limits::nesting_depth;
  }
  bool start_map(std::uint32_t count) { return start_array(count); }
  bool end_array() {
    --depth;
    return true;
  }
  bool end_map() { return end_array(); }
  // NOLINTEND(*-shadowing-base-method)

  std::size_t depth = 0;
};

}  // namespace

void expand_msgpack_entry(std::string_view entry, model::encoded_events& out) {
  const auto bytes_before = out.payloads.size();
  const auto entry_count_before = out.entries.size();
  const auto result = try_invoke([&] {
    structure_validator validator;
    std::size_t end = 0;
    check_format(msgpack::parse(entry.data(), entry.size(), end, validator) && end == entry.size(),
                 "one MessagePack value");
    const auto should_reference_input = [](kinds::object_type, std::size_t, void*) { return true; };
    entry_expander{msgpack::unpack(entry.data(), entry.size(), should_reference_input).get(), out}.expand_entry();
  });
  if (result) return;
  out.payloads.truncate(bytes_before);
  out.entries.resize(entry_count_before);
  throw operation_error{error_kind::malformed, "not an entry of the msgpack format: {}", result.error().message};
}

}  // namespace windlass::decoder
