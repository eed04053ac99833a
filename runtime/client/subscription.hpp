// The keys of one subscription to one index.
#pragma once

#include "runtime/redis/keys.hpp"

namespace windlass::client {

/// All clients of a subscription read under this name, so each one inherits the previous client's pending entries.
inline constexpr std::string_view consumer_name = "primary";

// The fields of a subscription's bookmark: the hash at `subscription::bookmark_key`.
inline constexpr std::string_view skip_below_field = "skipBelow";  // A start block that the stream has not reached.
inline constexpr std::string_view partial_field = "partial";  // `<entry id> <handled event count>` of a msgpack entry.
// The scripts in group_position.cpp also use these.
inline constexpr std::string_view position_field = "position";  // The last delivered entry and its successor.
inline constexpr std::string_view gap_field = "gap";
inline constexpr std::string_view resume_after_field = "resumeAfter";  // The last block handled before a reconnection.
// For a subscription that is read by cursor. See subscription_cursor.hpp.
inline constexpr std::string_view cursor_field = "cursor";
inline constexpr std::string_view delivered_field = "delivered";
inline constexpr std::string_view filters_field = "filters";

struct subscription {
  /// Throws a `refused` error for an empty id.
  subscription(redis::key_set keys, std::string subscription_id);

  redis::key_set index_keys;
  std::string id;  ///< Also the name of its group.
  // These keys are shared with parser2's clients.
  std::string lock_key, failures_key, dead_letters_key;
  /// The bookmark: a hash with the progress that the group's position cannot represent.
  std::string bookmark_key;
  /// A stream of replayed dead letters that are not handled yet.
  std::string replays_key;
  /// This prefix and a consumer's lock token form an expiring key that exists while that consumer is a standby.
  std::string standby_key_prefix;
};

}  // namespace windlass::client
