// Decides whether a node that still responds has stopped following the chain. Only another node can show that it is
// not the chain itself that has halted.
#pragma once

#include <cstdint>

#include "runtime/base/time.hpp"
#include "runtime/model/node_status.hpp"

namespace windlass::pipeline {

class progress_monitor {
 public:
  progress_monitor(milliseconds timeout, steady::time_point now) : timeout_{timeout}, period_start_time_{now} {}

  void on_progress(model::node_progress reported) {
    if (current_.head == 0) period_start_progress_ = reported;
    current_ = reported;
  }
  const model::node_progress& get_current() const { return current_; }

  /// Returns true once per timeout period while the head advances at less than half the chain's rate, or the last
  /// irreversible block does not advance.
  bool needs_comparison(steady::time_point now) {
    if (now - period_start_time_ < timeout_) return false;
    const bool is_slow = current_.head <= period_start_progress_.head + get_blocks_per_timeout() / 2 ||
                         current_.irreversible <= period_start_progress_.irreversible;
    previous_start_progress_ = period_start_progress_;
    period_start_progress_ = current_;
    period_start_time_ = now;
    return is_slow;
  }

  /// Whether `other` shows that the node is stalled. Call after `needs_comparison` has returned true.
  bool is_overtaken_by(model::node_progress other) const {
    if (other.irreversible < current_.irreversible) return false;  // It may be on a minority branch.
    if (current_.irreversible <= previous_start_progress_.irreversible && other.irreversible > current_.irreversible)
      return true;
    const auto tolerance = current_.head <= previous_start_progress_.head ? 0 : get_blocks_per_timeout();
    return other.head > current_.head + tolerance;
  }

 private:
  std::uint32_t get_blocks_per_timeout() const { return static_cast<std::uint32_t>(timeout_ / milliseconds{500}); }

  milliseconds timeout_;
  steady::time_point period_start_time_;
  model::node_progress current_;
  model::node_progress period_start_progress_;
  model::node_progress previous_start_progress_;
};

}  // namespace windlass::pipeline
