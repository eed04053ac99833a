// Computes the size at which a commit accepts no further block.
#pragma once

#include <algorithm>
#include <chrono>

#include "runtime/base/limits.hpp"

namespace windlass::pipeline {

/// Redis processes an entry twice, to queue it and to execute it, and is fastest if the entry is still in the CPU cache
/// the second time. However, queueing a commit must keep Redis busy during the round trip that precedes its EXEC.
class commit_size {
 public:
  std::size_t get_limit_bytes() const { return std::min(optimal_bytes_, memory_limit_bytes_); }

  void set_round_trip_time(std::chrono::microseconds round_trip_time) {
    optimal_bytes_ = std::clamp(static_cast<std::size_t>(round_trip_time.count()) * bytes_per_microsecond,
                                limits::low_latency_commit_bytes, limits::commit_bytes);
  }

  /// Halves the limit. Queued commands count against Redis's memory, so a commit of the same size would fail again.
  void on_out_of_memory() { memory_limit_bytes_ = std::max<std::size_t>(get_limit_bytes() / 2, 1); }
  /// Raises `memory_limit_bytes_` by 12.5%, up to `limits::commit_bytes`.
  void on_commit_completed() {
    memory_limit_bytes_ = std::min(memory_limit_bytes_ + memory_limit_bytes_ / 8 + 1, limits::commit_bytes);
  }

 private:
  static constexpr std::size_t bytes_per_microsecond = 2 * limits::kib;  // About twice the rate at which Redis queues.

  std::size_t optimal_bytes_ = limits::commit_bytes;
  std::size_t memory_limit_bytes_ = limits::commit_bytes;
};

}  // namespace windlass::pipeline
