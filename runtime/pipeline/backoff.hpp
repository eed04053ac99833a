// Selects the next node and the delay after a failure, and decides when to stop retrying.
#pragma once

#include "runtime/base/error.hpp"
#include "runtime/model/options.hpp"

namespace windlass::pipeline {

/// A node failure causes an immediate failover to the next node. Only a round in which every node failed counts as an
/// attempt.
class backoff {
 public:
  backoff(model::backoff_options options, std::size_t node_count)
      : options_{std::move(options)}, node_count_{node_count}, node_heads_(node_count) {}

  std::size_t get_node_index() const { return node_index_; }
  std::uint32_t get_attempt_count() const { return attempt_count_; }

  /// Call for each connection. A node that is behind the checkpoint is retried for as long as its head advances.
  void on_connected(std::uint32_t node_head);
  /// Returns the delay before the next attempt, or `std::nullopt` if there must be no further attempt.
  std::optional<milliseconds> on_failure(error_kind cause);
  void on_progress() {
    attempt_count_ = 0;
    failed_node_count_ = 0;
    unusable_node_count_ = 0;
  }

 private:
  model::backoff_options options_;
  std::size_t node_count_;
  std::vector<std::optional<std::uint32_t>> node_heads_;  // The head of each node at its last connection.
  bool has_head_advanced_ = false;
  bool is_catching_up_ = false;  // True if any node of this round is catching up.
  std::size_t node_index_ = 0;
  std::uint32_t attempt_count_ = 0;
  std::uint32_t failed_node_count_ = 0;
  std::uint32_t unusable_node_count_ = 0;
};

}  // namespace windlass::pipeline
