// Pauses commits while the stream exceeds its event limit, its byte limit, or the memory available in Redis.
#pragma once

#include <deque>
#include <string>

#include "runtime/model/backlog.hpp"
#include "runtime/model/options.hpp"

namespace windlass::pipeline {

/// Backlog polls and commits use different connections and can be reordered, so the controller uses totals: the events
/// that were ever admitted, and those that were removed from the stream. The stream consists of its retained entries
/// and a contiguous tail.
///
/// A consumer that waits for finality cannot release entries while commits are paused. The newest events that such a
/// hold retains are "exempt": they count only towards `max_bytes` and Redis's memory, and never delay a resumption.
class backpressure_controller {
 public:
  backpressure_controller(const model::backpressure_options& options, std::uint64_t published_event_count);

  /// The first poll must include `backlog.bytes`.
  void on_backlog_polled(const model::backlog& backlog);
  /// Admits one block, or returns false if commits must pause.
  bool try_admit_block(std::uint64_t event_count, std::uint64_t bytes);

  /// Sets the checkpoint's `irreversible` and `final_event_count` as of the last admitted block.
  void set_finality(std::uint32_t irreversible, std::uint64_t final_event_count);

  model::backpressure_state get_state() const { return state_; }
  /// Whether trimming now could avoid a pause, or end one.
  bool needs_trim() const;
  std::uint64_t get_backlog_event_count() const { return get_tail_event_count() + last_backlog_.retained_event_count; }
  /// The part of the backlog that counts towards `high_water`.
  std::uint64_t get_limited_event_count() const { return get_backlog_event_count() - get_exempt_event_count(); }
  /// Returns `keep_event_count`, reduced as far as is necessary to avoid or end a pause.
  std::uint64_t get_keep_event_count() const;

 private:
  /// The cumulative totals at one position in the stream. `event_count` can be negative if the stream already had
  /// entries when the index was started.
  struct sample {
    std::int64_t event_count = 0;
    std::uint64_t bytes = 0;
  };
  std::uint64_t get_tail_event_count() const {
    return static_cast<std::uint64_t>(std::max<std::int64_t>(admitted_.event_count - tail_start_, 0));
  }
  std::uint64_t get_backlog_bytes() const { return estimate_bytes_after(tail_start_) + last_backlog_.retained_bytes; }
  bool is_catching_up() const { return irreversible_ < last_backlog_.catch_up_block; }
  std::uint64_t get_exempt_event_count() const;
  /// Whether the tail, without its exempt events, is within the thresholds at which a pause ends.
  bool is_below_resume_thresholds() const;
  std::uint64_t estimate_bytes_after(std::int64_t event_count) const;
  bool exceeds_memory_limit(std::uint64_t additional_bytes, double fraction) const;

  model::backpressure_options options_;
  model::backpressure_state state_;
  std::deque<sample> samples_;
  sample admitted_;
  std::int64_t tail_start_;  ///< The number of events that precede the tail.
  model::backlog last_backlog_;
  std::uint32_t irreversible_ = 0;
  std::uint64_t final_event_count_ = 0;
  std::uint64_t keep_limit_ = options_.keep_event_count;  ///< Lowered while only the kept events prolong a pause.
};

}  // namespace windlass::pipeline
