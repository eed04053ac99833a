#include "runtime/redis/entries.hpp"

#include "runtime/decoder/msgpack_entry.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

void append_field_events(std::string_view field_name, std::string_view value, model::encoded_events& output) {
  if (field_name == msgpack_field) return decoder::expand_msgpack_entry(value, output);
  if (field_name != json_field) return;
  output.payloads.append(value);
  output.entries.push_back({.bytes = static_cast<std::uint32_t>(value.size()), .event_count = 1});
}

void append_events(const reply& entry, model::encoded_events& output) {
  const auto field_name = entry[1].get_field(json_field).is_nil() ? msgpack_field : json_field;
  if (const auto& value = entry[1].get_field(field_name); !value.is_nil())
    append_field_events(field_name, value.text, output);
}

}  // namespace windlass::redis
