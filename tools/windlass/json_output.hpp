// The JSON that commands print with --json. Streamed events do not pass through here.
#pragma once

#include <nlohmann/json.hpp>

namespace windlass::tools {

using json_value = nlohmann::ordered_json;

/// Writes one line if `indent` is negative. Replaces invalid UTF-8 with U+FFFD.
inline std::string dump_json(const json_value& value, int indent = -1) {
  return value.dump(indent, ' ', false, json_value::error_handler_t::replace);
}

}  // namespace windlass::tools
