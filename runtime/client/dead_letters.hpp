// Counts handler failures, and stores, lists and replays the dead letters of a subscription.
#pragma once

#include "runtime/client/group_reader.hpp"

namespace windlass::client {

struct dead_letter {
  std::string entry_id;  ///< The id in the dead letter stream.
  std::string event_id, kind;
  std::uint32_t block_num = 0;
  std::string json;
  std::int64_t failure_count = 0;
  std::string last_error;
  std::string valid_at;  ///< See `valid_at_field`. Empty if release 0.1.0 or parser2 stored the dead letter.
};

/// The kind of a dead letter for an entry that contains no readable event.
inline constexpr std::string_view unreadable_kind = "unreadable";
dead_letter make_unreadable_dead_letter(const redis::reply& entry, std::string cause);

/// Returns the event's new failure count, which includes failures in other clients.
std::int64_t increment_failure_count(redis::connection& redis, const subscription& subscription,
                                     std::string_view event_id);

/// The stream entry that contains a failed event.
struct dead_letter_source {
  entry_page::entry_origin origin = entry_page::entry_origin::unread;
  std::string entry_id;
  /// The number of handled events in the entry, including this one. 0 if this is the entry's last event.
  std::size_t partial_event_count = 0;
};

/// Atomically stores `letter` and acknowledges its event. Returns false if the lock's value is not `lock_token`.
bool store_dead_letter(redis::connection& redis, const subscription& subscription, std::string_view lock_token,
                       const dead_letter& letter, const dead_letter_source& source);

/// Returns the ids of the subscriptions that have a dead letter stream.
std::vector<std::string> list_subscriptions_with_dead_letters(redis::connection& redis, const redis::key_set& keys);
std::int64_t count_dead_letters(redis::connection& redis, const subscription& subscription);
/// Counts the dead letters that were replayed and are not handled yet.
std::int64_t count_replays(redis::connection& redis, const subscription& subscription);
void delete_dead_letter(redis::connection& redis, const subscription& subscription, const dead_letter& letter);

/// Calls `visit` for each dead letter, starting at `start_id`, until it returns false. Dead letters that are added
/// during the iteration are not visited.
void for_each_dead_letter(redis::connection& redis, const subscription& subscription, const std::string& start_id,
                          const std::function<bool(const dead_letter&)>& visit);

enum class replay_route : std::uint8_t { replay_stream, main_stream };

/// Atomically moves each of `letters` from the dead letter stream to the stream that `route` selects, and returns the
/// new entry ids. Skips a dead letter that no longer exists, or that a fork has rolled back since its `valid_at`.
std::vector<std::string> replay_dead_letters(redis::connection& redis, const subscription& subscription,
                                             const std::vector<dead_letter>& letters, replay_route route);

}  // namespace windlass::client
