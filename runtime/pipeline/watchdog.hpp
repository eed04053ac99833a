// Distinguishes a node that is unresponsive or stalled from a halted chain, and from a pause of the indexer itself.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/base/time.hpp"

namespace windlass::pipeline {

class watchdog {
 public:
  enum class check_result : std::uint8_t {
    wait,
    request_status,
    timed_out,  ///< The node has not replied within the timeout.
    stalled,    ///< The node has the next block and the credit to send it, but does not send it.
  };

  watchdog(milliseconds timeout, steady::time_point now) : timeout_{timeout} { reset(now); }

  /// Call after a period in which the socket was not read.
  void reset(steady::time_point now) {
    last_receive_time_ = now;
    last_request_time_ = now;
    block_available_time_.reset();
  }
  void on_bytes_received(steady::time_point now) { last_receive_time_ = now; }
  void on_block_received() { block_available_time_.reset(); }

  void on_status_received(bool is_block_available, steady::time_point now) {
    block_available_time_ =
        is_block_available ? block_available_time_.value_or(now) : std::optional<steady::time_point>{};
    last_status_time_ = now;
  }

  /// Call when there is nothing to read, and again within `get_check_interval()`.
  check_result check_node(steady::time_point now) {
    // A suspended process sends no requests, so the timeout starts at the first unanswered status request.
    if (is_awaiting_reply()) return now - last_request_time_ > timeout_ ? check_result::timed_out : check_result::wait;
    if (block_available_time_ && last_status_time_ - *block_available_time_ > timeout_) return check_result::stalled;
    if (now - last_receive_time_ < get_check_interval()) return check_result::wait;
    last_request_time_ = now;
    return check_result::request_status;
  }

  bool is_awaiting_reply() const { return last_request_time_ > last_receive_time_; }
  milliseconds get_check_interval() const { return std::clamp(timeout_ / 4, milliseconds{1}, milliseconds{1000}); }

 private:
  milliseconds timeout_;
  steady::time_point last_receive_time_;
  steady::time_point last_request_time_;
  steady::time_point last_status_time_;
  std::optional<steady::time_point> block_available_time_;
};

}  // namespace windlass::pipeline
