#include "runtime/monitoring/event_log.hpp"

#include <simdjson.h>

#include "runtime/base/cursor.hpp"
#include "runtime/base/log.hpp"
#include "runtime/decoder/msgpack_entry.hpp"

namespace windlass::monitoring {

void log_events(const model::commit& commit) {
  simdjson::dom::parser parser;
  const auto log_event = [&](std::string_view json) {
    const auto event = parser.parse(json.data(), json.size());
    std::string summary;
    for (const char* key : {"kind", "account", "name", "code", "table", "event_id"})
      if (std::string_view field; event[key].get(field) == simdjson::SUCCESS) summary.append(" ").append(field);
    log::channel{"publisher"}.info("event_published", "published{}", summary);
  };
  for (const auto& run : commit.runs) {
    cursor payloads{run.payloads};
    for (const auto& entry : run.entries) {
      if (commit.checkpoint.format == model::stream_format::json) {
        log_event(payloads.read_bytes(entry.bytes));
      } else {
        model::encoded_events expanded;
        decoder::expand_msgpack_entry(payloads.read_bytes(entry.bytes), expanded);
        expanded.for_each_payload(log_event);
      }
    }
  }
}

}  // namespace windlass::monitoring
