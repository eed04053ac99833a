// Stores the position of a subscription that is read by cursor. Its consumer group delivers nothing: the group's
// position only tells the indexer which entries to retain.
#pragma once

#include "runtime/client/cursor_reader.hpp"
#include "runtime/client/subscription.hpp"

namespace windlass::client {

struct cursor_progress {
  std::string cursor;  ///< Every event before it has been handled.
  /// The cursor that came with the last delivered event. An application stores only that one, although its filters may
  /// have skipped entries since, and those may have been trimmed.
  std::string delivered_cursor;
  std::optional<entry_number> after_id;  ///< If unset, the group keeps its position.
  std::optional<std::uint32_t> held_until_block;

  bool operator==(const cursor_progress&) const = default;
};

/// Outlives connections. Every function requires the subscription's lock.
class subscription_cursor {
 public:
  subscription_cursor(const subscription& subscription, const options& consumer_options, std::string lock_token);

  /// Returns the position from which to continue: that of `application_cursor` if it is not empty, or else the
  /// subscription's own, or else `options::start`.
  cursor_progress load_progress(redis::connection& redis, index_view& index, std::string_view application_cursor);
  /// Returns the cursor in Redis, which the next `save_progress` replaces. It is empty if there is none.
  std::string read_stored_cursor(redis::connection& redis);
  bool is_saved(const cursor_progress& progress) const { return saved_progress_ == progress; }
  /// Throws a `lease_lost` error if the lock is lost, or if an operator has reset the subscription.
  void save_progress(redis::connection& redis, const cursor_progress& progress);

 private:
  chain_cursor find_first_cursor(redis::connection& redis, index_view& index, const redis::reply& bookmark);

  const subscription& subscription_;
  start_point start_;
  finality mode_;
  std::string filters_hash_;
  std::string lock_token_;
  std::string stored_cursor_;
  std::optional<cursor_progress> saved_progress_;  ///< Unset if Redis may have other values.
  /// The last progress of this process, which is newer than that in Redis after Redis has lost writes.
  std::string handled_cursor_;
};

}  // namespace windlass::client
