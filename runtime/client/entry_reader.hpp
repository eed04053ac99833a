// Extracts the events from one stream entry, in JSON or msgpack format.
#pragma once

#include "runtime/client/event_scanner.hpp"
#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"
#include "runtime/redis/connection.hpp"

namespace windlass::client {

/// Marks a dead letter that was replayed through the main stream. The value is the id of the target subscription.
inline constexpr std::string_view replay_field = "replayFor";
/// A field of dead letters and replays. The value is an entry id of the main stream at which no fork had rolled the
/// event back.
inline constexpr std::string_view valid_at_field = "validAt";

/// Returns the highest block whose events all precede `next_event`, or nullopt if `next_event` has no block number.
inline std::optional<std::uint32_t> get_last_completed_block(const event& next_event) {
  if (next_event.kind == event_kind::fork) return next_event.block_num;
  return next_event.block_num == 0 ? std::nullopt : std::optional{next_event.block_num - 1};
}

/// Whether a reader that waits for `start_block` must skip `next_event`. After the first false result the reader skips
/// no more events, so a fork is followed by its replacement blocks. A fork is delivered once the stream has reached the
/// block before `start_block`, or if it has a `cause`, because Redis may then have lost later blocks that were already
/// delivered.
inline bool is_before_start(const event& next_event, std::uint32_t start_block,
                            std::optional<std::uint32_t> completed_block) {
  if (next_event.block_num >= start_block) return false;
  if (next_event.kind != event_kind::fork) return true;
  return completed_block.value_or(0) + 2 < start_block && !next_event.json.contains(R"("cause":)");
}

/// Reads the kind and the block number. Throws a `malformed` error if they require a scan and `json` is invalid.
event parse_event(std::string_view json, event_scanner& scanner);

/// Reuses its buffers between entries.
class entry_reader {
 public:
  /// `entry` is an item of an XRANGE or XREAD reply. Throws a `malformed` error if it contains no event.
  void load_entry(const redis::reply& entry);

  const std::vector<event>& get_events() const { return events_; }
  /// Returns an empty header if the event is malformed. The views are valid until the next call on this reader.
  event_header read_header(const event& stream_event);
  bool matches_filters(const event& stream_event, std::span<const filter> filters);

 private:
  model::encoded_events encoded_events_;
  std::vector<event> events_;
  event_scanner scanner_;
};

}  // namespace windlass::client
