// Computes the credit: the number of further results that the node may send. One window covers every queue from the
// socket to Redis.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "runtime/base/limits.hpp"
#include "runtime/model/commit.hpp"

namespace windlass::pipeline {

/// The node counts credit in results, but the memory limit is in bytes, so the size of future results is estimated from
/// recent ones.
class credit_window {
 public:
  /// Returns the number of results to acknowledge now. Small grants are deferred to reduce the number of messages.
  std::uint32_t grant_credit() {
    const auto available_bytes = limits::window_bytes - std::min(limits::window_bytes, get_bytes_in_flight());
    auto target = static_cast<std::uint32_t>(std::min(available_bytes / estimated_block_bytes_, limits::window_blocks));
    if (get_batches_in_flight() == 0) target = std::max(target, 1U);  // One block larger than the window is admitted.
    if (target <= node_credit_ || target - node_credit_ < node_credit_ / 4) return 0;
    const auto granted = target - node_credit_;
    node_credit_ = target;
    return granted;
  }

  /// A new request replaces the node's remaining credit.
  void on_new_request() { node_credit_ = 0; }

  void on_result_started() { node_credit_ -= std::min(node_credit_, 1U); }

  /// The estimate rises quickly and falls slowly, because credit cannot be revoked.
  void on_result_retained(std::size_t bytes) {
    estimated_block_bytes_ = bytes > estimated_block_bytes_
                                 ? estimated_block_bytes_ + (bytes - estimated_block_bytes_) / 4
                                 : estimated_block_bytes_ - (estimated_block_bytes_ - bytes) / 32;
  }

  void on_batch_sent(std::size_t bytes) { sent_ = {sent_.batch_count + 1, sent_.bytes + bytes}; }
  void apply_credit(model::credit total) { committed_ = total; }

  /// True if the estimate was too low or a single block is too large. The only way to stop the node is then to stop
  /// reading the socket.
  bool is_overflowing() const { return get_bytes_in_flight() > limits::window_bytes + limits::window_bytes / 2; }

  /// Whether a partial batch should be sent when the socket has no data. With two batches in flight, waiting for more
  /// blocks adds no delay.
  bool should_flush() const { return get_batches_in_flight() < 2 || node_credit_ == 0; }

  std::uint32_t get_node_credit() const { return node_credit_; }
  std::size_t get_bytes_in_flight() const { return sent_.bytes - committed_.bytes; }
  std::size_t get_batches_in_flight() const { return sent_.batch_count - committed_.batch_count; }

 private:
  std::size_t estimated_block_bytes_ = 256 * limits::kib;
  std::uint32_t node_credit_ = 0;
  model::credit sent_;
  model::credit committed_;
};

}  // namespace windlass::pipeline
