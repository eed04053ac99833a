#include "runtime/client/entry_reader.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/client/filters.hpp"
#include "runtime/redis/entries.hpp"

namespace windlass::client {
namespace {

/// Removes `prefix` and the value up to the next `delimiter` from `text`, and returns the value. Returns an empty view
/// if `text` does not start with `prefix`.
std::string_view consume_value(std::string_view& text, std::string_view prefix, char delimiter) {
  if (!text.starts_with(prefix)) return {};
  const auto value = text.substr(prefix.size(), text.find(delimiter, prefix.size()) - prefix.size());
  text.remove_prefix(prefix.size() + value.size());
  return value;
}

/// windlass and parser2 begin every event except a fork with these three fields, so most events need no full scan.
std::optional<event> parse_event_prefix(std::string_view json) {
  auto remaining_text = json;
  const auto kind = consume_value(remaining_text, R"({"kind":")", '"');
  consume_value(remaining_text, R"(","chain_id":")", '"');
  const auto block_num = parse_number<std::uint32_t>(consume_value(remaining_text, R"(","block_num":)", ','));
  if (!block_num || !json.ends_with('}')) return std::nullopt;
  return event{.json = json, .kind = parse_event_kind(kind), .block_num = *block_num};
}

}  // namespace

event parse_event(std::string_view json, event_scanner& scanner) {
  if (const auto parsed_event = parse_event_prefix(json)) return *parsed_event;
  const auto header = scanner.scan_header(json);
  return {.json = json, .kind = header.kind, .block_num = header.block_num.value_or(0)};
}

void entry_reader::load_entry(const redis::reply& entry) {
  encoded_events_.payloads.clear();
  encoded_events_.entries.clear();
  events_.clear();
  redis::append_events(entry, encoded_events_);
  if (encoded_events_.entries.empty())
    throw operation_error{error_kind::malformed, "the entry has no field that contains events"};

  encoded_events_.for_each_payload([this](std::string_view json) { events_.push_back(parse_event(json, scanner_)); });
}

event_header entry_reader::read_header(const event& stream_event) {
  try {
    return scanner_.scan_header(stream_event.json);
  } catch (const operation_error&) {
    return {};
  }
}

bool entry_reader::matches_filters(const event& stream_event, std::span<const filter> filters) {
  if (filters.empty() || stream_event.kind == event_kind::fork) return true;
  bool is_match = true;  // A malformed event is delivered to the handler.
  ignore_errors([&] {
    std::optional<event_header> header;
    is_match = std::ranges::any_of(filters, [&](const filter& event_filter) {
      if (event_filter.kind != stream_event.kind) return false;
      if (!header) header = scanner_.scan_header(stream_event.json);
      if (!matches_name_fields(event_filter, *header)) return false;
      if (event_filter.data.empty()) return true;
      // The fields of a payload that was published undecoded are unknown, so it may match the filter.
      if (header->has_decode_error) return true;
      header.reset();  // The next call on `scanner_` invalidates its views.
      return scanner_.has_data_fields(stream_event.json, event_filter.data);
    });
  });
  return is_match;
}

}  // namespace windlass::client
