// Reads and acknowledges the entries of a subscription: those of its consumer group, and its replays.
#pragma once

#include "runtime/base/log.hpp"
#include "runtime/client/group_position.hpp"

namespace windlass::client {

struct entry_page {
  enum class entry_origin : std::uint8_t { unread, pending, replay };

  entry_origin origin = entry_origin::unread;
  std::vector<redis::reply> entries;
};

/// Outlives connections, so that unsent acknowledgements and the group's position are kept during an outage.
class group_reader {
 public:
  using log_callback = std::function<void(log::event_id, const std::string&)>;

  group_reader(const subscription& subscription, start_point start, log_callback log);

  /// Records the group's position. A standby calls this, because it must resume there and not at its own start point if
  /// Redis loses the group.
  void track_position(redis::connection& redis);
  /// Creates the group if it does not exist. Must be called each time the lock is acquired.
  /// This and `receive_page` throw a `data_missing` error if events were removed before they were delivered.
  void open_group(redis::connection& redis);
  /// Requests the next page. Replays come first, then pending entries, then unread entries. The acknowledgements of all
  /// earlier pages must have been sent.
  void send_page_request(redis::connection& redis, std::string_view lock_token);
  /// Returns the reply to `send_page_request`, or nullopt if the request must be repeated.
  std::optional<entry_page> receive_page(redis::connection& redis);
  /// Blocks until new entries may be available. Does not advance the group, because the lock can be lost during the
  /// wait.
  void wait_for_entries(redis::connection& redis, const std::string& timeout_ms);

  /// Returns the number of events in a pending entry that an earlier consumer has handled.
  std::size_t get_handled_event_count(const std::string& entry_id) const;
  /// Records that the subscription has reached `next_event`. Returns false if that event precedes the start block.
  bool advance_to_event(const event& next_event);

  void mark_entry_handled(entry_page::entry_origin origin, std::string entry_id);
  void mark_entry_partially_handled(const std::string& entry_id, std::size_t event_count);
  void clear_failures(std::string_view event_id) { cleared_failure_ids_.emplace_back(event_id); }
  /// Sending and awaiting are separate steps, so that other commands can share the round trip.
  void send_acknowledgements(redis::connection& redis);
  void await_acknowledgements(redis::connection& redis);
  void discard_acknowledgements();
  /// Makes the unhandled entries of the page unread again, except for the 100 pending entries that a parser2 client
  /// recovers.
  void release_unhandled_entries(redis::connection& redis, std::string_view lock_token) const;

 private:
  void create_group(redis::connection& redis);
  void initialize_group(redis::connection& redis, start_point start);
  void restore_group(redis::connection& redis, const std::string& last_handled_id);
  position_check verify_position(redis::connection& redis);
  void read_bookmark(const redis::reply& bookmark);

  const subscription& subscription_;
  start_point start_;
  log_callback log_;
  adaptive_page_size page_size_, replay_page_size_;
  /// The last entry that is known to be handled, with all entries before it. Unset until the group has been read.
  std::optional<std::string> last_handled_id_;
  /// Every event up to this block has been handled. A new index must not begin after the next block.
  std::optional<std::uint32_t> completed_block_;
  bool should_read_pending_ = true;
  std::string page_last_id_;  ///< The last entry of the current page, if its origin is `unread`.

  std::uint32_t skip_below_block_ = 0;
  std::string stored_partial_progress_;

  // Progress that has not been sent to Redis yet.
  std::vector<std::string> handled_entry_ids_, handled_replay_ids_, cleared_failure_ids_, obsolete_bookmark_fields_;
  std::string partial_progress_;
  std::optional<std::uint32_t> unacknowledged_completed_block_;
  std::size_t expected_reply_count_ = 0;
};

/// Returns the value of `partial_field` which records that the first `event_count` events of an entry are handled.
std::string format_partial_progress(const std::string& entry_id, std::size_t event_count);

}  // namespace windlass::client
