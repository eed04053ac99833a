#include "runtime/client/filter_signature.hpp"

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/client/filters.hpp"

namespace windlass::client {
namespace {

void add_signature_field(field_signature& signature, std::string_view field_name, std::string_view value) {
  constexpr int bits_per_field = 4;
  const std::hash<std::string_view> hash;
  auto bits = hash(value) ^ (hash(field_name) >> 1U);
  for (int i = 0; i < bits_per_field; ++i, bits /= signature.size()) signature.set(bits % signature.size());
}

}  // namespace

field_signature compute_signature(const event& stream_event, event_scanner& scanner) {
  field_signature signature;
  const auto result = try_invoke([&] {
    const auto header = scanner.scan_header(stream_event.json);
    add_signature_field(signature, "kind", get_kind_name(stream_event.kind));
    for (const auto& field : filter_fields)
      if (!(header.*field.header_member).empty())
        add_signature_field(signature, field.name, header.*field.header_member);
    // An undecoded payload matches every `data` condition.
    if (header.has_decode_error) signature.set();
    if (stream_event.kind == event_kind::action)
      scanner.for_each_data_string(stream_event.json, [&](std::string_view field_name, std::string_view value) {
        add_signature_field(signature, field_name, value);
      });
  });
  if (!result || stream_event.kind == event_kind::fork) signature.set();
  return signature;
}

field_signature compute_signature(const filter& event_filter) {
  field_signature signature;
  add_signature_field(signature, "kind", get_kind_name(event_filter.kind));
  for (const auto& field : filter_fields)
    if (!is_wildcard(event_filter.*field.filter_member))
      add_signature_field(signature, field.name, event_filter.*field.filter_member);
  // Text that is a number also matches a JSON number, which is not part of a signature.
  for (const auto& [field_name, value] : event_filter.data)
    if (const auto* const text = std::get_if<std::string>(&value); text != nullptr && !parse_number<double>(*text))
      add_signature_field(signature, field_name, *text);
  return signature;
}

}  // namespace windlass::client
