// Extracts fields from an event's JSON without building a DOM. No other client file includes the simdjson header.
#pragma once

#include <windlass/client.hpp>

namespace windlass::client {

std::string_view get_kind_name(event_kind kind);
event_kind parse_event_kind(std::string_view name);

struct event_header {
  event_kind kind = event_kind::unknown;
  std::optional<std::uint32_t> block_num;  ///< For a fork, the last block that remains valid.
  std::optional<std::uint32_t> forked_from_block;
  bool last_in_block = false;
  bool has_decode_error = false;
  std::string_view block_id;  ///< For a fork, the id of the first replacement block.
  std::string_view kind_text, id, cause, account, name, receiver, code, scope, table;
};

/// Returned views are valid until the next call. Text that is not a JSON object throws a `malformed` error.
class event_scanner {
 public:
  event_scanner();
  event_scanner(const event_scanner&) = delete;
  event_scanner& operator=(const event_scanner&) = delete;
  ~event_scanner();

  event_header scan_header(std::string_view json);
  /// Whether the event's `data` contains all of `expected_fields` with equal values.
  bool has_data_fields(std::string_view json, const std::map<std::string, filter::value>& expected_fields);
  /// Calls `visit` with the name and the value of each top-level field of the event's `data` that is a string.
  void for_each_data_string(std::string_view json,
                            const std::function<void(std::string_view, std::string_view)>& visit);
  std::optional<std::string> read_field(std::string_view json, std::string_view pointer);

 private:
  struct parser;
  std::unique_ptr<parser> parser_;
};

}  // namespace windlass::client
