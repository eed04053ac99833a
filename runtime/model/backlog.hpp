// The size of the stream, and whether it blocks commits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

namespace windlass::model {

/// The result of one poll of the stream.
struct backlog {
  std::uint64_t event_count = 0;
  std::uint64_t published_event_count = 0;  ///< The checkpoint's total event count at the time of the poll.
  std::optional<std::uint64_t> bytes;       ///< Set only on request, because Redis must traverse the stream.
  std::uint64_t trimmed_entry_count = 0;
  std::uint64_t used_memory_bytes = 0;
  std::uint64_t max_memory_bytes = 0;  ///< 0 means no limit.
  std::string eviction_policy;
  /// The group that has acknowledged the fewest entries, and the first entry that it still needs. Both are empty if
  /// there is no such group.
  std::string slowest_group;
  std::string oldest_needed_entry_id;
  /// The part of `event_count` and `bytes` in pending entries that remain after newer entries were removed.
  std::uint64_t retained_event_count = 0;
  std::uint64_t retained_bytes = 0;
  /// Every group has read every entry (every final entry if `is_awaiting_finality`), and at least one group has pending
  /// entries. The backlog may never decrease.
  bool is_only_pending = false;
  /// This poll would have removed more entries without `xtrim.keepEvents`.
  bool is_keep_limited = false;

  /// A group with the hold `irreversible`, which retains the reversible tail. Empty if there is none.
  std::string irreversible_group;
  std::uint64_t reversible_event_count = 0;  ///< The part of `event_count` in the reversible tail.
  /// There is an `irreversible_group`, and every group has read every final entry.
  bool is_awaiting_finality = false;
  /// The group with the highest numeric hold, which releases no entry until `catch_up_block` is irreversible.
  std::string catch_up_group;
  std::uint32_t catch_up_block = 0;
};

/// Returns how many of the newest `event_count` events are in the reversible tail. While no event is known to be final,
/// that includes those which `published_event_count` does not count, such as parser2's.
constexpr std::uint64_t count_reversible_events(std::uint64_t event_count, std::uint64_t published_event_count,
                                                std::uint64_t final_event_count) {
  if (final_event_count == 0) return event_count;
  return std::min(event_count, published_event_count - std::min(published_event_count, final_event_count));
}

enum class backpressure_state : std::uint8_t {
  running,
  awaiting_first_poll,
  event_limit_reached,
  byte_limit_reached,
  memory_limit_reached
};

}  // namespace windlass::model
