// Measures and trims the stream.
#pragma once

#include "runtime/model/backlog.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

struct poll_options {
  /// Before measuring, remove the entries that every group has acknowledged. Without a group, nothing is removed
  /// unless `keep_event_count` is set.
  bool trim = false;
  bool measure_bytes = false;
  /// The entries that contain this many of the newest events are not removed.
  std::optional<std::uint64_t> keep_event_count;
};

/// Polls one stream repeatedly. Needs no lease, and works when Redis is out of memory.
///
/// XTRIM removes the entries below the oldest pending one. When that entry stays pending, a sweep deletes the
/// acknowledged entries after it. `key_set::trimmed` stores the trim boundary: the entries below it were pending when
/// the entries around them were removed (they are "retained"), and the stream has no gaps after it.
class backlog_monitor {
 public:
  explicit backlog_monitor(key_set keys) : keys_{std::move(keys)} {}

  model::backlog poll_backlog(connection& redis, poll_options options);

 private:
  struct entry_totals {
    std::uint64_t event_count = 0;
    std::uint64_t bytes = 0;
  };
  struct sweep_result {
    std::uint64_t deleted_count = 0;
    std::uint64_t kept_count = 0;
    entry_totals kept;
    entry_totals retained;  ///< The part of `kept` below the trim boundary.
    bool is_keep_limited = false;
  };
  struct stream_summary;

  /// Runs a script of backlog_scripts.hpp, whose additional ARGV are `extra_arguments`.
  reply run_script(connection& redis, const std::string& script, std::optional<std::uint64_t> keep_event_count,
                   const std::vector<std::string>& extra_arguments) const;
  stream_summary read_summary(connection& redis, poll_options options) const;
  /// Visits the entries below `end_id`, or the acknowledged range if that is empty, in scripts of bounded duration.
  sweep_result sweep_entries(connection& redis, const std::string& end_id,
                             std::optional<std::uint64_t> keep_event_count = {}) const;
  /// Whether a pending entry bounds XTRIM, and not merely as part of a consumer's current page.
  bool is_trim_blocked(const stream_summary& summary) const;
  /// Updates `retained_` if a sweep is due. Returns an empty result otherwise.
  sweep_result sweep_if_due(connection& redis, const stream_summary& summary, poll_options options);

  key_set keys_;
  entry_totals retained_;
  std::string oldest_pending_id_;
  steady::time_point oldest_pending_since_;
  steady::time_point next_deletion_time_;
  steady::time_point next_measurement_time_;
};

/// Polls the stream once, without a long-lived `backlog_monitor`.
model::backlog poll_backlog_once(connection& redis, const key_set& keys, poll_options options);

}  // namespace windlass::redis
