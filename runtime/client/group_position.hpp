// Positions a subscription's group, and verifies that no entry after that position has been removed.
//
// Redis skips removed entries without an error. Its `entries-read` is null for a group positioned mid-stream and,
// before Redis 7.4, too low after a restart from the AOF. The hash at `subscription::bookmark_key` therefore records
// the id of the entry after the position or, at the end of the stream, the number of entries added so far.
#pragma once

#include "runtime/client/seek.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/client/subscription.hpp"

namespace windlass::client {

/// Creates the group at `position`, or moves it there and drops its pending entries. The bookmark is replaced by
/// `bookmark_fields`. Returns false, with nothing changed, if the position was trimmed since `stream` was read.
bool try_set_group_position(redis::connection& redis, const subscription& subscription, const stream_position& position,
                            const stream_state& stream, redis::field_map bookmark_fields = {});

struct position_check {
  /// Describes the missing events. It stays in the bookmark until the subscription is reset.
  std::string gap;
  /// Entries were removed up to a position that another client reached, and it is unknown whether it read them all.
  bool is_unverified = false;
  /// The last indexed block, if the group has acknowledged the whole stream.
  std::optional<std::uint32_t> completed_block;
};

/// Must follow each XREADGROUP in the same pipeline. If that read skipped entries, the check reverts it.
/// `lock_token` is empty for the first check after acquiring the lock, since another client may have read meanwhile.
void send_position_check(redis::connection& redis, const subscription& subscription, std::string_view lock_token);
position_check receive_position_check(redis::connection& redis);

/// Moves the group back so that the page that ends at `last_entry_id` is unread again, except for the first 100 pending
/// entries, which a parser2 client recovers.
void release_page(redis::connection& redis, const subscription& subscription, std::string_view lock_token,
                  std::string_view last_entry_id);

struct cursor_update {
  std::string expected_cursor;           ///< The bookmark's current cursor, or empty for none.
  std::optional<entry_number> after_id;  ///< If unset, an existing group stays, and a new one retains every entry.
  std::string hold;                      ///< The group's value in `key_set::holds`, or empty for none.
  redis::field_map bookmark_fields;
};
enum class save_result : std::uint8_t { saved, unlocked, moved };

/// Atomically stores a cursor and moves the group, unless the lock or the bookmark's cursor has changed.
save_result save_group_cursor(redis::connection& redis, const subscription& subscription, std::string_view lock_token,
                              const cursor_update& update);

/// Throws the `data_missing` error for `gap`, with the corrective action.
[[noreturn]] void throw_gap_error(redis::connection& redis, const subscription& subscription, std::string_view gap);

}  // namespace windlass::client
