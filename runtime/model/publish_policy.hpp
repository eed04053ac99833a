// Selects the events that are published, and their format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace windlass::model {

enum class stream_format : std::uint8_t { json, msgpack };
std::string_view get_format_name(stream_format format);

/// How 64- and 128-bit integers and floats appear in payloads: see docs/events.md.
enum class number_format : std::uint8_t { typed, wharfkit };
std::string_view get_format_name(number_format format);

/// A rule matches if every non-empty field has a matching pattern. `*` in a pattern matches any sequence of characters.
/// A rule with `table` applies to rows. A rule with `action`, `receiver` or `actor` applies to actions.
struct filter_rule {
  std::vector<std::string> contract, action, table, receiver, actor;
};

struct publish_policy {
  std::vector<std::string> contracts;
  std::vector<filter_rule> include;
  std::vector<filter_rule> exclude;
  bool includes_notifications = true;
  /// Table name patterns. If unset, all tables are published unless `contracts` or `include` is set, in which case none
  /// are.
  std::optional<std::vector<std::string>> native_tables;
  bool includes_block_events = false;
  stream_format format = stream_format::json;
  /// The format that the index uses, also if `stream.numberFormat` is unset.
  model::number_format number_format = model::number_format::typed;

  bool has_include_filter() const { return !contracts.empty() || !include.empty(); }
  std::vector<std::string> get_native_table_patterns() const;
  /// Returns the same text for policies that differ only in order. The checkpoint stores it to detect a change.
  std::string to_canonical_string() const;
};

}  // namespace windlass::model
